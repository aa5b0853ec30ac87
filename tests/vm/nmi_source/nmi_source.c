// SPDX-License-Identifier: GPL-2.0-only
/*
 * Only for tests, in a guest. Writing a number of microseconds to the parameter spin runs a loop
 * for that long with interrupts off.
 *
 * On x86, where QEMU has no PMU, it also stands in for one that has a single counter, of cycles at
 * 1 GHz. Each CPU's timer sends the other CPUs an NMI, whose handler calls the overflow handler of
 * the event on that CPU once a period has passed.
 */
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/clock.h>

static noinline void spin_with_interrupts_off(u64 ns)
{
	u64 end;

	for (end = local_clock() + ns; local_clock() < end;) {
		int i;

		for (i = 0; i < 2000; i++)
			barrier();
	}
}

static int spin(const char *text, const struct kernel_param *parameter)
{
	unsigned int us;
	unsigned long flags;
	int err = kstrtouint(text, 0, &us);

	if (err)
		return err;
	local_irq_save(flags);
	spin_with_interrupts_off((u64)min(us, 100000U) * NSEC_PER_USEC);
	local_irq_restore(flags);
	return 0;
}

static const struct kernel_param_ops spin_ops = { .set = spin };
module_param_cb(spin, &spin_ops, NULL, 0200);

#ifdef CONFIG_X86

#include <asm/apic.h>
#include <asm/nmi.h>

static unsigned int nmi_us = 1000;
module_param(nmi_us, uint, 0644);

static DEFINE_PER_CPU(struct perf_event *, counting);
static DEFINE_PER_CPU(struct hrtimer, timers);

static void read_event(struct perf_event *event)
{
	u64 now = local_clock();

	local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	struct perf_event *event = this_cpu_read(counting);
	struct perf_sample_data data;
	u64 now = local_clock(), period;

	/* perf marks the kernel's own events with this owner. Users' events only count. */
	if (!event || event->owner != (void *)-1L)
		return NMI_HANDLED;
	period = event->attr.freq ? NSEC_PER_SEC / event->attr.sample_freq
				  : event->attr.sample_period;
	if (now - event->hw.config < period * 9 / 10)
		return NMI_HANDLED;
	perf_sample_data_init(&data, 0, now - event->hw.config);
	event->hw.config = now;
	event->overflow_handler(event, &data, regs);
	return NMI_HANDLED;
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	apic->send_IPI_mask_allbutself(cpu_online_mask, NMI_VECTOR);
	hrtimer_forward_now(timer, ns_to_ktime((u64)READ_ONCE(nmi_us) * NSEC_PER_USEC));
	return HRTIMER_RESTART;
}

static void start_timer(void *unused)
{
	struct hrtimer *timer = this_cpu_ptr(&timers);

	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer->function = on_timer;
	hrtimer_start(timer, ms_to_ktime(1), HRTIMER_MODE_REL_PINNED_HARD);
}

static int init_event(struct perf_event *event)
{
	return event->attr.type == PERF_TYPE_HARDWARE && !event->attr.config ? 0 : -ENOENT;
}

static int add_event(struct perf_event *event, int flags)
{
	if (this_cpu_read(counting))
		return -EAGAIN;
	event->hw.config = local_clock();
	local64_set(&event->hw.prev_count, event->hw.config);
	this_cpu_write(counting, event);
	return 0;
}

static void delete_event(struct perf_event *event, int flags)
{
	this_cpu_write(counting, NULL);
	read_event(event);
}

static void ignore(struct perf_event *event, int flags)
{
}

static struct pmu pmu = {
	.task_ctx_nr = perf_hw_context,
	.event_init = init_event,
	.add = add_event,
	.del = delete_event,
	.start = ignore,
	.stop = ignore,
	.read = read_event,
};

/* There is no exit function, so the module stays until the guest ends. */
static int __init nmi_source_init(void)
{
	int err = perf_pmu_register(&pmu, "cpu", PERF_TYPE_RAW);

	err = err ?: register_nmi_handler(NMI_LOCAL, on_nmi, 0, "nmi_source");
	if (!err)
		on_each_cpu(start_timer, NULL, true);
	return err;
}

module_init(nmi_source_init);

#endif

MODULE_DESCRIPTION("A source of NMIs, and of time with interrupts off, for pyroprof's tests");
MODULE_LICENSE("GPL");
