// SPDX-License-Identifier: Apache-2.0
// The list of labels to pick from, and the chips of those that are picked.

const LABEL_VALUES_MAX = 12; // of each key; the text box finds the others
const NOT_IDLE = "idle=false";

const labels = {
  update(selection) {
    this.drawChips(state.labels);
    byId("idle").hidden = !this.hasIdle(selection.main.profile);
    setPressed("idle", chosenLabels().includes(NOT_IDLE));
    if (!byId("label-list").hidden) this.drawList(selection, byId("label-search").value.trim().toLowerCase());
  },

  hasIdle: memo((profile) => profile.data.labels.some(([key]) => key === "idle")),

  drawChips: memo(() => {
    byId("chips").replaceChildren(...chosenLabels().map((label) => {
      const chip = button("chip", () => toggleLabel(label), element("span", label), "×");
      chip.title = "Remove this filter";
      return chip;
    }));
  }),

  totalsFor: memo((selection) => [...selection.labelTotals()].sort(([a], [b]) => (
    (b === "service_name") - (a === "service_name") || (a < b ? -1 : 1)))),

  drawList: memo((selection, query) => {
    const focused = document.activeElement.value;
    const sections = labels.totalsFor(selection).flatMap(([key, values]) => {
      const found = [...values].filter(([value]) => `${key}=${value}`.toLowerCase().includes(query))
        .sort(([, a], [, b]) => b - a);
      const choices = found.slice(0, LABEL_VALUES_MAX).map(([value, weight]) => {
        const label = `${key}=${value}`;
        const choice = button("name", () => toggleLabel(label), element("span", value),
          element("small", formatValue(weight, selection.type.unit)));
        choice.value = label;
        choice.setAttribute("aria-pressed", chosenLabels().includes(label));
        return choice;
      });
      const more = found.length > choices.length ? [styled("note", "p", `and ${found.length - choices.length} more`)] : [];
      return found.length ? [element("section", element("h3", key), ...choices, ...more)] : [];
    });
    byId("label-keys").replaceChildren(...(sections.length ? sections : [styled("note", "p", "No labels")]));
    [...byId("label-keys").querySelectorAll("button")].find((choice) => choice.value === focused)?.focus();
  }),

  show(shown) {
    byId("label-list").hidden = !shown;
    byId("labels").setAttribute("aria-expanded", shown);
    update();
  },

  listen() {
    on("labels", "click", () => {
      this.show(byId("label-list").hidden);
      if (!matchMedia("(pointer: coarse)").matches) byId("label-search").focus();
    });
    on("idle", "click", () => toggleLabel(NOT_IDLE));
    on("label-search", "input", update);
    on("label-list", "keydown", (event) => {
      event.stopPropagation();
      if (event.key !== "Escape") return;
      this.show(false);
      byId("labels").focus();
    });
    document.addEventListener("pointerdown", ({ target }) => {
      if (!byId("label-list").hidden && !target.closest("#label-list, #labels")) this.show(false);
    });
  },
};
