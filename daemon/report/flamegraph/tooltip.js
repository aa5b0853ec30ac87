// SPDX-License-Identifier: Apache-2.0
// The tooltip of the graph and of the timeline.

const tooltip = {
  // @rows are pairs of a key and a value, and those with no value are left out.
  fill(title, rows, ...extra) {
    const parts = rows.filter(([, value]) => value).flatMap(
      ([key, value]) => [element("dt", ...[key].flat()), element("dd", value)]);
    byId("tooltip").replaceChildren(element("strong", title), element("dl", ...parts), ...extra);
    byId("tooltip").hidden = false;
  },

  showAt(x, y, title, rows) {
    const tip = byId("tooltip");
    tip.className = "";
    this.fill(title, rows);
    const { offsetWidth: width, offsetHeight: height } = tip;
    const top = y + 18 + height < innerHeight ? y + 18 : y - 14 - height;
    tip.style.left = `${Math.max(Math.min(x + 12, innerWidth - width - 8), 0)}px`;
    tip.style.top = `${Math.max(top, 0)}px`;
  },

  // A finger cannot hover, so this one stays, with @buttons, at the edge that is further from @y.
  dock(y, title, rows, buttons) {
    const tip = byId("tooltip");
    this.fill(title, rows, styled("actions", "div", ...buttons));
    tip.style.left = tip.style.top = "";
    tip.className = "docked";
    tip.classList.toggle("high", y + ROW_HEIGHT > innerHeight - tip.offsetHeight - 8);
  },

  hide() {
    byId("tooltip").hidden = true;
  },
};
