# SPDX-License-Identifier: GPL-2.0-only

obj-m := pyroprof.o
pyroprof-y := $(addprefix kmod/,main.o device.o netlink.o session.o sampler.o target.o cgroups.o \
	cost.o deadline.o slots.o memory.o user_memory.o user_stack.o walkers.o ring.o \
	$(addprefix triggers/,counter.o timer.o faults.o waits.o open_waits.o contention.o \
		heap.o watcher.o uprobes.o uprobe_queue.o custom.o custom_hits.o) \
	arch/$(SRCARCH).o \
	compat/cgroup.o compat/cgroup_v1_only.o compat/hotplug.o compat/tracepoint.o)

pyroprof-version := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' $(src)/dkms.conf)
ccflags-y := -I$(src)/include -I$(src)/kmod -I$(obj) -DPYROPROF_VERSION='"$(pyroprof-version)"'

# The probes run with the module's own flags, and rewrite their answers only when those change.
$(addprefix $(obj)/,$(pyroprof-y)): $(obj)/probed.h
$(obj)/probed.h: FORCE
	$(Q)$(CONFIG_SHELL) $(src)/kmod/compat/probe.sh $@ $(objtree)/Module.symvers \
		$(CC) $(filter-out -Wp$(comma)-M%,$(c_flags))

clean-files := probed.h
