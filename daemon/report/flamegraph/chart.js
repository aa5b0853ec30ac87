// SPDX-License-Identifier: Apache-2.0
// Draws a tree, root at the top. The canvas is the size of the window and stays put while a tall
// empty element scrolls, so the cost of a redraw does not depend on the size of the profile.

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.5; // pixels; narrower siblings are drawn as one strip
const NARROWEST_LABEL = 28;
const LABEL_PADDING = 4;
const LAYOUT_WORK = 2e6; // past this, rows below the window wait until they are scrolled to
const KINDS = [ "user", "inlined", "kernel", "process", "marker" ];
const CHANGES = [ "less", "same", "more" ];

// Inlined kernel code keeps the kernel's colour: where the kernel starts matters more.
function kindOf(box)
{
	return box.inlined && box.frame.kind === "user" ? "inlined" : box.frame.kind;
}

// Returns a number from -1 to 1 that depends only on the name, to tell neighbours apart.
function shadeOf(frame)
{
	if (frame.shade === undefined) {
		let hash = 0;
		for (const letter of frame.name)
			hash = Math.imul(hash ^ letter.codePointAt(0), 0x9e3779b1);
		frame.shade = hash / 2 ** 31;
	}
	return frame.shade;
}

// Returns ever shorter ways to name a frame. A package or a namespace is the first to go.
function spellingsOf({ name, source })
{
	if (!source.endsWith(".go"))
		return [ name, name.replace(/^(\w+::)+/, "") ];
	const local = name.replace(/^[\w./-]*\//, "");
	return [ name, local, local.replace(/^\w+\.(\(\*\w+\)\.)?/, "") ];
}

class Chart
{
	constructor(scroller, extent, canvas)
	{
		Object.assign(this, { scroller, extent, canvas });
		this.context = canvas.getContext("2d");
		this.matches = null; // the frames that a search found
		this.type = null; // the sample type that the tree shows
		this.marked = null; // the box under the pointer or the keyboard
	}

	readColours()
	{
		const style = getComputedStyle(this.canvas);
		const read = (name) => style.getPropertyValue(`--${name}`).trim();
		this.font = `11.5px ${style.fontFamily}`;
		this.colours = {};
		for (const name of ["text", "muted", "label", "faded"])
			this.colours[name] = read(name);
		for (const name of [...KINDS, ...CHANGES, "match"]) {
			this.colours[name] = read(name).split(" ").map(parseFloat);
		}
	}

	show(tree, focus)
	{
		Object.assign(this, { tree, focus });
		this.width = this.extent.clientWidth;
		this.scale = this.width / focus.total;
		this.rows = [];
		for (let box = focus; box; box = box.parent)
			this.rows.push([ box ]);
		this.rows.reverse();
		this.complete = !focus.total;
		this.draw();
	}

	isWide(box)
	{
		return box.total * this.scale >= NARROWEST_BOX;
	}

	layOut(rowsNeeded)
	{
		const limit = this.tree.work + LAYOUT_WORK;
		while (!this.complete &&
		       (this.rows.length < rowsNeeded || this.tree.work < limit)) {
			const row = this.rows[this.rows.length - 1].flatMap(
				(box) => this.tree.children(box).filter(
					(child) => this.isWide(child)));
			if (row.length)
				this.rows.push(row);
			else
				this.complete = true;
		}
		this.extent.style.height = `${(this.rows.length + 1) * ROW_HEIGHT}px`;
	}

	// Returns the box's position on the canvas. The focus's ancestors are cut to its width.
	place(box)
	{
		const left = Math.max((box.start - this.focus.start) * this.scale, 0);
		return {
			x : left,
			y : box.depth * ROW_HEIGHT - this.scroller.scrollTop,
			width : Math.min(box.total * this.scale, this.width),
		};
	}

	boxAt(x, y)
	{
		const row = this.rows[Math.floor((y + this.scroller.scrollTop) / ROW_HEIGHT)] || [];
		return row.find((box) => {
			const place = this.place(box);
			return x >= place.x && x < place.x + place.width;
		}) || null;
	}

	reveal(box)
	{
		const top = box.depth * ROW_HEIGHT;
		const lowest = top + 2 * ROW_HEIGHT - this.scroller.clientHeight;
		this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, lowest), top);
	}

	fitCanvas()
	{
		const { canvas, context } = this;
		const height = Math.min(this.scroller.clientHeight, this.extent.clientHeight);
		canvas.style.width = `${this.width}px`;
		canvas.style.height = `${height}px`;
		canvas.width = Math.round(this.width * devicePixelRatio);
		canvas.height = Math.round(height * devicePixelRatio);
		context.scale(devicePixelRatio, devicePixelRatio);
		context.font = this.font;
		context.textBaseline = "middle";
	}

	draw()
	{
		if (!this.focus.total)
			return;
		const visible = Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 1;
		const firstRow = () => Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
		const needed = firstRow() + 2 * visible;
		if (this.rows.length < needed || this.rows.length === this.focus.depth + 1)
			this.layOut(needed);
		// The new height can bring or remove a scroll bar.
		this.width = this.extent.clientWidth;
		this.scale = this.width / this.focus.total;
		this.fitCanvas();
		const first = firstRow();
		for (const row of this.rows.slice(Math.max(first - 1, 0), first + visible)) {
			for (const box of row)
				this.drawBox(box);
		}
		if (this.marked)
			this.drawOutline(this.marked);
	}

	isFaded(box)
	{
		return !box.parent || (this.matches !== null && !this.matches.has(box.frame));
	}

	// The colour is at its fullest for a box that has doubled or halved.
	fillOfChange(box)
	{
		const [before, after] = sidesOf(box, this.type);
		const strength =
			Math.min(2 * Math.abs(after - before) / Math.max(after, before), 1);
		const [hue, saturation, lightness] = this.colours[after > before ? "more" : "less"];
		const neutral = this.colours.same[2];
		return `hsl(${hue}, ${saturation * Math.sqrt(strength)}%, ${
			neutral + (lightness - neutral) * strength}%)`;
	}

	fillOf(box)
	{
		if (this.isFaded(box))
			return this.colours.faded;
		if (this.type.other && !this.matches)
			return this.fillOfChange(box);
		const [hue, saturation, lightness] =
			this.colours[this.matches ? "match" : kindOf(box)];
		const shade = shadeOf(box.frame);
		return `hsl(${hue + 7 * shade}, ${saturation}%, ${lightness + 3 * shade}%)`;
	}

	// Edges land on device pixels, so that the gaps between boxes are sharp and even.
	fillBar(x, y, width)
	{
		const snap = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio;
		const left = snap(x);
		const span = snap(x + width) - left;
		this.context.fillRect(left, snap(y), span > 2 ? span - 1 : span, ROW_HEIGHT - 1);
	}

	drawBox(box)
	{
		const { context, colours } = this;
		const { x, y, width } = this.place(box);
		const above = box.depth < this.focus.depth;
		context.fillStyle = this.fillOf(box);
		context.globalAlpha = above ? 0.45 : 1;
		this.fillBar(x, y, width);
		context.globalAlpha = 1;
		if (!above)
			this.drawNarrowChildren(box);
		if (width < NARROWEST_LABEL)
			return;
		if (above || !box.parent)
			context.fillStyle = colours.text;
		else
			context.fillStyle = this.isFaded(box) ? colours.muted : colours.label;
		context.fillText(this.shorten(box.frame, width - 2 * LABEL_PADDING),
				 x + LABEL_PADDING, y + Math.ceil(ROW_HEIGHT / 2));
	}

	// Without this strip, time in many small callees would look like the box's own.
	drawNarrowChildren(box)
	{
		const first = box.children && box.children.find((child) => !this.isWide(child));
		if (!first)
			return;
		const last = box.children[box.children.length - 1];
		const { x, y } = this.place(first);
		this.context.fillStyle = this.colours.faded;
		this.fillBar(x, y, (last.start + last.total - first.start) * this.scale);
	}

	drawOutline(box)
	{
		const { x, y, width } = this.place(box);
		this.context.strokeStyle = this.colours.text;
		this.context.lineWidth = 1.5;
		this.context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 2.5, 1),
					ROW_HEIGHT - 2.5);
	}

	shorten(frame, room)
	{
		const fits = (text) =>
			text.length < room && this.context.measureText(text).width <= room;
		const spellings = spellingsOf(frame);
		const whole = spellings.find(fits);
		if (whole)
			return whole;
		const letters = Array.from(spellings.pop().slice(0, room));
		const cut = (length) => `${letters.slice(0, length).join("")}…`;
		let low = 0;
		for (let high = letters.length; low < high;) {
			const middle = Math.ceil((low + high) / 2);
			if (fits(cut(middle)))
				low = middle;
			else
				high = middle - 1;
		}
		return low > 1 ? cut(low) : "";
	}
}
