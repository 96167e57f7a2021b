// Values on hover or tap, zoom, and a choice of series. The page is whole without this script.
// All text goes in through textContent, so nothing in a label can be taken for markup.
"use strict";
(() => {
  const DAY = 864e5; // Dates arrive as days since 1970, and uPlot counts milliseconds.
  const REACH = 14; // A marker is read when the pointer is within so many pixels of it.
  const ARRAYS = ["x", "y", "lower", "upper", "error", "values", "starts", "ends"];
  const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

  const make = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const colour = (tone) => getComputedStyle(document.body).getPropertyValue(`--${tone}`).trim();

  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const figure = await new Response(stream).json();
    const arrays = figure.arrays.map((numbers) => (numbers ? numbers.split(",").map(Number) : []));
    for (const layer of figure.charts.flatMap((chart) => chart.layers))
      for (const key of ARRAYS) if (key in layer) layer[key] = arrays[layer[key]];
    return figure;
  }

  function number(value) {
    const size = Math.abs(value);
    const text = size && (size < 1e-6 || size >= 1e15)
      ? value.toExponential()
      : value.toLocaleString("en", { maximumSignificantDigits: 15, useGrouping: size >= 1e4 });
    return text.replaceAll("-", "−");
  }

  const iso = (days) => new Date(Math.round(days * DAY)).toISOString().replace("T", " ");

  function position(axis, value) {
    if (axis.names.length) return axis.names[Math.round(value)];
    // A curve has points between the days of its data, and each is given the nearest day.
    if (axis.midnights) return iso(Math.round(value)).slice(0, 10);
    if (axis.dateLength) return iso(value).slice(0, axis.dateLength);
    return number(axis.wraps && value > 180 ? +(value - 360).toPrecision(7) : value);
  }

  // A point of an even grid, without the digits that are far finer than its step.
  function tidy(grid, i) {
    const step = Math.abs(grid[i] - grid[i ? i - 1 : 1]);
    const digits = Math.ceil(Math.log10((30 * Math.abs(grid[i])) / step)) + 1;
    return digits >= 1 && digits < 15 ? +grid[i].toPrecision(digits) : grid[i];
  }

  // The index at which `distance` is least, and that distance. NaN is never the least.
  function nearest(values, distance) {
    let best = [-1, Infinity];
    values.forEach((value, i) => {
      const apart = distance(value, i);
      if (apart < best[1]) best = [i, apart];
    });
    return best;
  }

  // What a chart shows near a pixel: the lines of text, and the place that they are of.
  function reading(chart, across, up, left, top) {
    const of = (...kinds) => chart.layers.filter((layer) => kinds.includes(layer.kind));
    const named = (axis, value) => [axis.label, position(axis, value)];
    const onGrid = (axis, grid, i) => named(axis, axis.dateLength ? grid[i] : tidy(grid, i));
    const range = (layer, i) => `${number(layer.lower[i])} to ${number(layer.upper[i])}`;
    const closest = (layer) =>
      [...nearest(layer.x, (x, i) => Math.hypot(across(x) - left, up(layer.y[i]) - top)), layer];
    const [surface] = of("surface");
    const markers = of("places", ...(surface ? [] : ["points"])).map(closest);
    const [row, apart, marker] = markers.sort((a, b) => a[1] - b[1])[0] ?? [-1, Infinity];
    const onMarker = apart < (surface ? REACH / 3 : REACH);
    const curves = of("line", "band").filter((layer) => layer.label && layer.x.length > 2);

    if (onMarker && marker.kind === "places") {
      const [x, y] = [marker.x[row], marker.y[row]];
      const name = marker.names.length ? [["", marker.names[row]]] : [];
      const value = [marker.label, number(marker.values[row])];
      return { x, y, lines: [...name, named(chart.across, x), named(chart.up, y), value] };
    }
    if (surface) {
      const [i] = nearest(surface.x, (x) => Math.abs(across(x) - left));
      const [j] = nearest(surface.y, (y) => Math.abs(up(y) - top));
      const [x, y, cell] = [surface.x[i], surface.y[j], j * surface.x.length + i];
      if (Number.isNaN(surface.values[cell])) return null;
      const lines = [onGrid(chart.across, surface.x, i), onGrid(chart.up, surface.y, j)];
      lines.push([surface.label, number(surface.values[cell])]);
      return { x, y, lines: surface.lower ? [...lines, ["interval", range(surface, cell)]] : lines };
    }
    if (!onMarker && !curves.length) return null;
    const aim = onMarker ? across(marker.x[row]) : left;
    const lines = [];
    let place = onMarker && { x: marker.x[row], y: marker.y[row] };
    let heading = onMarker && named(chart.across, place.x);
    for (const layer of curves.sort((a, b) => b.kind.localeCompare(a.kind))) {
      const values = layer.y ?? layer.lower;
      const [i, gap] = nearest(layer.x, (x) => Math.abs(across(x) - aim));
      // Beside a marker, a curve is read only if it has a value at much the same place.
      if (!Number.isFinite(values[i]) || (onMarker && gap > REACH)) continue;
      place ||= { x: layer.x[i], y: values[i] };
      heading ||= onGrid(chart.across, layer.x, i);
      lines.push([layer.label, layer.y ? number(values[i]) : range(layer, i)]);
    }
    if (!place) return null;
    for (const layer of onMarker ? [marker] : of("points")) {
      const i = onMarker ? row : layer.x.indexOf(place.x);
      const error = layer.error?.[i] ? ` ± ${number(layer.error[i])}` : "";
      if (i >= 0) lines.unshift([layer.label || chart.up.label, number(layer.y[i]) + error]);
    }
    return { ...place, lines: [heading, ...lines] };
  }

  // Show readings over `area`. `view` gives the chart and its two maps from values to pixels.
  function probe(area, view) {
    const dot = make(area, "div", { className: "dot", hidden: true });
    const tip = make(area, "div", { className: "tip", hidden: true, role: "status" });
    const hide = () => (dot.hidden = tip.hidden = true);
    function show(event) {
      const box = area.getBoundingClientRect();
      const [chart, across, up] = view(box);
      const found = reading(chart, across, up, event.clientX - box.left, event.clientY - box.top);
      if (!found) return hide();
      tip.replaceChildren();
      for (const [name, value] of found.lines) {
        make(tip, "span", { textContent: name });
        make(tip, "b", { textContent: value });
      }
      dot.hidden = tip.hidden = false;
      const [left, top] = [across(found.x), up(found.y)];
      Object.assign(dot.style, { left: `${left}px`, top: `${top}px` });
      const room = document.documentElement.clientWidth - box.left - tip.offsetWidth - 4;
      const above = top - tip.offsetHeight - REACH;
      tip.style.left = `${Math.max(4 - box.left, Math.min(left - tip.offsetWidth / 2, room))}px`;
      tip.style.top = `${box.top + above > 0 ? above : top + REACH}px`;
    }
    area.addEventListener("pointermove", show);
    area.addEventListener("pointerdown", show);
    // A finger leaves as soon as it lifts, so its reading stays until a tap elsewhere.
    area.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hide());
    document.addEventListener("pointerdown", (event) => area.contains(event.target) || hide());
    return hide;
  }

  // Readings over a picture. Its frame says where its axes lie, as shares of its size.
  function probePicture(picture, chart, frames) {
    probe(picture, (box) => {
      const source = picture.querySelector("source");
      const narrow = source && matchMedia(source.media).matches;
      const [left, bottom, width, height, x0, x1, y0, y1] = frames[narrow ? 1 : 0];
      return [
        chart,
        (x) => box.width * (left + (width * (x - x0)) / (x1 - x0)),
        (y) => box.height * (1 - bottom - (height * (y - y0)) / (y1 - y0)),
      ];
    });
  }

  // uPlot wants one x for all series. It joins a line across `undefined`, and breaks it at null.
  function aligned(chart, unit) {
    const layers = chart.layers.filter((layer) => ["line", "band", "points"].includes(layer.kind));
    const places = [...new Set(layers.map((layer) => layer.x))]
      .flatMap((source) => source.map((x, i) => ({ x, source, i })))
      .sort((a, b) => a.x - b.x);
    const [data, series, bands] = [[places.map(({ x }) => x * unit)], [{}], []];
    for (const layer of layers) {
      const stroke = () => colour(layer.tone);
      const add = (values, style) => {
        const at = (i) => (Number.isFinite(values[i]) ? values[i] : null);
        data.push(places.map(({ source, i }) => (source === layer.x ? at(i) : undefined)));
        return series.push({ points: { show: false }, pxAlign: 0, ...style }) - 1;
      };
      if (layer.kind === "band") {
        const edges = [layer.upper, layer.lower].map((edge) => add(edge, { stroke: "#0000" }));
        bands.push({ series: edges, fill: () => `${colour(layer.tone)}38` });
      } else if (layer.kind === "line") {
        const width = layer.thin || layer.x.length > 400 ? 1.2 : 2;
        add(layer.y, { stroke, width, dash: layer.dashed && [6, 4].map((n) => n * uPlot.pxRatio) });
      } else {
        const size = Math.min(6, Math.max(2.5, 12 / layer.x.length ** 0.2));
        const points = { show: true, size, width: 0, fill: () => `${colour(layer.tone)}c0` };
        add(layer.y, { stroke, paths: () => null, points });
      }
    }
    return { data, series, bands };
  }

  // The layers that are not series: rules, shaded stretches and error bars.
  function drawMarks(plot, chart, unit) {
    const { ctx, bbox } = plot;
    const across = (x) => plot.valToPos(x * unit, "x", true);
    const up = (y) => plot.valToPos(y, "y", true);
    const [right, bottom] = [bbox.left + bbox.width, bbox.top + bbox.height];
    const segment = (x0, y0, x1, y1) => (ctx.moveTo(x0, y0), ctx.lineTo(x1, y1));
    ctx.save();
    ctx.clip(new Path2D(`M${bbox.left} ${bbox.top}H${right}V${bottom}H${bbox.left}Z`));
    ctx.lineWidth = uPlot.pxRatio;
    for (const layer of chart.layers) {
      ctx.beginPath();
      ctx.setLineDash(layer.kind === "rule" ? [2 * uPlot.pxRatio, 3 * uPlot.pxRatio] : []);
      ctx.strokeStyle = colour(layer.tone) + (layer.error ? "80" : "");
      ctx.fillStyle = `${colour(layer.tone)}33`;
      if (layer.kind === "rule" && layer.x)
        segment(across(layer.x[0]), bbox.top, across(layer.x[0]), bottom);
      if (layer.kind === "rule" && layer.y) segment(bbox.left, up(layer.y[0]), right, up(layer.y[0]));
      layer.starts?.forEach((start, i) =>
        ctx.fillRect(across(start), bbox.top, across(layer.ends[i]) - across(start), bbox.height));
      layer.error?.forEach((error, i) =>
        segment(across(layer.x[i]), up(layer.y[i] - error), across(layer.x[i]), up(layer.y[i] + error)));
      ctx.stroke();
    }
    ctx.restore();
  }

  function dateTicks(plot, times, axis, space, step) {
    return times.map((time) => {
      const text = iso(time / DAY);
      const month = MONTHS[text.slice(5, 7) - 1];
      if (step >= 360 * DAY) return text.slice(0, 4);
      if (step >= 28 * DAY) return `${month}\n${text.slice(0, 4)}`;
      const day = `${+text.slice(8, 10)} ${month}`;
      if (step >= DAY) return `${day}\n${text.slice(0, 4)}`;
      return `${text.slice(11, step >= 6e4 ? 16 : step >= 1e3 ? 19 : 23)}\n${day}`;
    });
  }

  function plotOf(chart, holder, size) {
    const unit = chart.across.dateLength ? DAY : 1;
    const { data, series, bands } = aligned(chart, unit);
    const font = "12px system-ui, sans-serif";
    const shared = { font, labelFont: font, labelSize: 20, stroke: () => colour("soft") };
    const ticks = { stroke: () => colour("rule"), width: 1, size: 5 };
    const numbers = (plot, values) => values.map((value) => number(+value.toPrecision(14)));
    const widest = (plot, texts) => 20 + 7 * Math.max(2, ...(texts ?? []).map((t) => t.length));
    // A title too long for the side of a phone's chart stands above it.
    const beside = 7 * chart.up.label.length < size().height - 50;
    const options = {
      ...size(),
      title: beside ? null : chart.up.label,
      series,
      bands,
      ms: 1,
      tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC"),
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false } },
      scales: { x: { time: unit > 1 } },
      axes: [
        { ...shared, ticks, label: chart.across.label, grid: { show: false }, border: { show: true, ...ticks },
          size: unit > 1 ? 44 : 26, space: 64, values: unit > 1 ? dateTicks : numbers },
        { ...shared, ticks, label: beside ? chart.up.label : null, grid: ticks, space: 44, size: widest, values: numbers },
      ],
      hooks: { draw: [(plot) => drawMarks(plot, chart, unit)], setScale: [] },
    };
    const plot = new uPlot(options, data, holder);
    const view = () => [chart, (x) => plot.valToPos(x * unit, "x"), (y) => plot.valToPos(y, "y")];
    plot.hooks.setScale.push(probe(plot.over, view));
    return plot;
  }

  // Put a chart that zooms in the place of a picture, which stays for printing.
  function explore(element, charts) {
    const picture = element.querySelector(".chart");
    const live = Object.assign(document.createElement("div"), { className: "live" });
    element.prepend(live);
    const tools = make(live, "div", { className: "tools" });
    const holder = make(live, "div", { role: "img", ariaLabel: picture.querySelector("img").alt });
    const hint = make(live, "p", { className: "caption" });
    const size = () => ({ width: live.clientWidth, height: 210 + 0.15 * live.clientWidth });
    let plot;

    const whole = () => [plot.data[0][0], plot.data[0].at(-1)];
    function move(factor, shift) {
      const [[first, last], { min, max }] = [whole(), plot.scales.x];
      const finest = (4 * (last - first)) / plot.data[0].length;
      const width = Math.min(last - first, Math.max(finest, factor * (max - min)));
      const wanted = (min + max - width) / 2 + shift * width;
      const start = Math.max(first, Math.min(wanted, last - width));
      plot.setScale("x", { min: start, max: start + width });
    }
    function choose(chart) {
      const zoomed = plot && plot.scales.x.max - plot.scales.x.min < whole()[1] - whole()[0];
      const kept = zoomed && { min: plot.scales.x.min, max: plot.scales.x.max };
      plot?.destroy();
      plot = plotOf(chart, holder, size);
      if (kept) plot.setScale("x", kept);
      hint.textContent = "Point or tap for values. Drag across the chart, or use the buttons, to zoom."
        + (chart.thinnedFrom ? ` It holds an even sample of the ${number(chart.thinnedFrom)} rows, and their extremes.` : "");
    }

    if (charts.length > 1) {
      const menu = make(tools, "select", { ariaLabel: "Series to show" });
      const order = new Intl.Collator(undefined, { numeric: true });
      const options = charts.map((chart, i) => new Option(chart.title, i, !i, !i));
      menu.append(...options.sort((a, b) => order.compare(a.text, b.text)));
      menu.value = 0;
      menu.addEventListener("change", () => choose(charts[menu.value]));
    } else make(tools, "span", { className: "title", textContent: charts[0].title });
    for (const [textContent, title, factor, shift] of [
      ["+", "Zoom in", 0.4, 0],
      ["−", "Zoom out", 2.5, 0],
      ["←", "Move left", 1, -0.5],
      ["→", "Move right", 1, 0.5],
      ["All", "Show all", Infinity, 0],
    ])
      make(tools, "button", { textContent, title, ariaLabel: title, onclick: () => move(factor, shift) });
    choose(charts[0]);
    picture.classList.add("replaced");
    new ResizeObserver(() => live.clientWidth && plot.setSize(size())).observe(live);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  }

  async function enliven(element) {
    const { charts, frames, zoom } = await unpack(element.dataset.readings);
    if (zoom) explore(element, charts);
    else element.querySelectorAll("picture").forEach((p, i) => probePicture(p, charts[i], frames[i]));
    element.classList.add("ready");
  }

  document.querySelectorAll("figure[data-readings]").forEach(enliven);
})();
