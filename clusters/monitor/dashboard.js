"use strict";
const STEPS = ["read", "copy", "compute", "write", "exchange"];
const SILENCE_SECONDS = 3;  // after which a worker's figures, or the scheduler's, are out of date
const ENDINGS = {
  finished: "finished",
  failed: "failed",
  interrupted: "interrupted",
  lost: "its process was killed, or cut off",
  unheard: "last heard running",
};

// Strings become text nodes, so nothing that a job is called can become markup.
function make(tag, attributes, ...children) {
  const drawn = ["svg", "line", "polyline", "text"].includes(tag);
  const node = document.createElementNS(`http://www.w3.org/${drawn ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Make a node on the page like a new one, and touch only what differs. So the reader's focus and
// selection stay, and so does the `open` of a job's details, which is the reader's to change.
function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) {
    node.replaceWith(wanted);
  } else if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
  } else {
    for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (name === "open" || value === node.getAttribute(name)) continue;
      if (value === null) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
    const present = [...node.childNodes], children = [...wanted.childNodes];
    present.forEach((child, index) => children[index] ? patch(child, children[index]) : child.remove());
    node.append(...children.slice(present.length));
  }
}

function size(bytes) {
  if (!bytes) return "–";
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${+value.toFixed(value < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

function clock(seconds) {
  const whole = Math.round(seconds), two = (n) => String(n).padStart(2, "0");
  if (whole < 60) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  return `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}:${two(whole % 60)}`;
}

function bar(...parts) {
  const drawn = parts.map(([kind, share]) => make("div", {class: kind, style: `width: ${100 * share}%`}));
  return make("div", {class: "bar"}, ...drawn);
}

function cell(...children) {
  return make("td", {}, ...children);
}

function table(kind, titles, rows) {
  for (const cells of rows) cells.forEach((each, index) => each.setAttribute("data-title", titles[index]));
  const head = make("tr", {}, ...titles.map((title) => make("th", {}, title)));
  return make("table", {class: kind}, head, ...rows.map((cells) => make("tr", {}, ...cells)));
}

function stages(job) {
  const unfinished = ["running", "lost", "unheard"].includes(job.state);
  const rows = job.stages.map((stage, index) => {
    const open = unfinished && index === job.stages.length - 1;
    const seconds = open ? Math.max(0, job.seconds - stage.began) : stage.seconds;
    // Peaks come with a stage's finished tasks. Until one has, or if none does, its workers' reports say.
    const reports = index === job.stages.length - 1 ? job.workers.filter((each) => each.stage === stage.name) : [];
    const peak = (known, tier) => size(known || Math.max(0, ...reports.map((each) => each[tier][0] + each[tier][1])));
    return [
      cell(stage.name),
      cell(bar(["before", stage.began / job.seconds], ["span", seconds / job.seconds])),
      cell(clock(seconds)),
      cell(peak(stage.peak_gpu_bytes, "gpu")),
      cell(peak(stage.peak_bytes, "host")),
      cell(size(stage.resident_bytes)),
      cell(stage.limit ?? "–"),
    ];
  });
  const titles = ["stage", "when", "took", "GPU peak", "host peak", "whole process", "limited by"];
  return rows.length ? table("stages", titles, rows) : "";
}

function tier([kept, buffers, budget]) {
  if (!budget) return make("td", {class: "aside"}, "not used");
  const label = make("small", {}, `${size(kept + buffers)} of ${size(budget)}`);
  return cell(bar(["kept", kept / budget], ["buffers", buffers / budget]), label);
}

function worker(report, heard) {
  const live = heard && !report.lost && report.age <= SILENCE_SECONDS;
  let doing = report.limit ?? "–";
  if (report.lost) doing = "lost";
  else if (!heard) doing = "not known";
  else if (!live) doing = report.fraction === 1 ? "idle" : `no report for ${Math.round(report.age)} s`;
  const rate = (step) => make("td", {class: live && step === report.limit ? "limit" : ""},
    live && report.rates[step] ? `${size(report.rates[step])}/s` : "–");
  return [
    cell(report.worker.replace(/^\w+:\/\//, ""), make("br", {}), make("small", {}, report.stage)),
    tier(report.gpu), tier(report.host), cell(size(report.on_disk)), ...STEPS.map(rate), cell(doing),
  ];
}

function workers(job) {
  if (!job.workers.length || !["running", "unheard"].includes(job.state)) return "";
  const titles = ["worker", "GPU memory", "host memory", "on disk", ...STEPS, "limited by"];
  const keys = [["kept", "partitions that stay"], ["buffers", "buffers and vectors"]];
  return make("div", {},
    table("workers", titles, job.workers.map((report) => worker(report, job.state === "running"))),
    make("small", {}, ...keys.flatMap(([kind, text]) => [make("span", {class: `key ${kind}`}), text])));
}

function residuals(all) {
  const points = (all || []).filter(([, value]) => value > 0).map(([n, value]) => [n, Math.log10(value)]);
  if (points.length < 2) return "";
  const powers = points.map(([, power]) => power), last = points.at(-1)[0];
  const low = Math.floor(Math.min(...powers)), high = Math.max(low + 1, Math.ceil(Math.max(...powers)));
  const x = (n) => 48 + 570 * (n - 1) / (last - 1), y = (power) => 24 + 130 * (high - power) / (high - low);
  const text = (x, y, anchor, words) => make("text", {x, y, "text-anchor": anchor}, words);
  const marks = [text(48, 12, "start", "residual by iteration")];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 5)) {
    marks.push(make("line", {x1: 48, x2: 618, y1: y(power), y2: y(power)}));
    marks.push(text(42, y(power) + 4, "end", `1e${power}`));
  }
  for (const n of new Set([1, Math.round(last / 2), last])) marks.push(text(x(n), 170, "middle", `${n}`));
  marks.push(make("polyline", {points: points.map(([n, power]) => `${x(n)},${y(power)}`).join(" ")}));
  return make("svg", {viewBox: "0 0 640 176", role: "img"}, ...marks);
}

function status(job) {
  if (job.state !== "running") return ENDINGS[job.state];
  if (!job.stage) return "starting";
  const count = job.count_is_final ? job.stage_count : `at least ${job.stage_count}`;
  return `stage ${job.stage_number} of ${count}: ${job.stage}, ${Math.floor(100 * job.fraction)}%`;
}

function section(job, open) {
  const ended = ["finished", "failed"].includes(job.state);
  const note = job.state === "running" ? job.workers.find((each) => !each.lost)?.note ?? "" : "";
  const count = job.notices.length, notices = count ? ` · ${count} notice${count > 1 ? "s" : ""}` : "";
  const head = make("header", {},
    make("h2", {}, job.title), bar([job.state, ended ? 1 : job.fraction]),
    make("span", {}, `${status(job)} · ${clock(job.seconds)}${notices}`, make("br", {}), make("small", {}, note)));
  return make("section", {id: `job-${job.job}`, "data-state": job.state},
    make("details", open ? {open: ""} : {},
      make("summary", {}, head, make("p", {class: "cause"}, job.cause)),
      make("ul", {}, ...job.notices.map((notice) => make("li", {}, notice))),
      workers(job), stages(job), residuals(job.residuals)));
}

// The jobs come newest first. A section is never moved, since that would take its focus.
function show(jobs, message) {
  const main = document.querySelector("main"), notice = document.getElementById("notice");
  const ids = new Set(jobs.map((job) => `job-${job.job}`));
  for (const old of [...main.children]) if (!ids.has(old.id)) old.remove();
  let above = null;
  for (const [index, job] of jobs.entries()) {
    const wanted = section(job, job.state === "running" || index === 0);
    const present = document.getElementById(wanted.id);
    if (present) patch(present, wanted);
    else if (above) above.after(wanted);
    else main.prepend(wanted);
    above = present ?? wanted;
  }
  if (notice.textContent !== message) notice.textContent = message;
}

let jobs = [], heard = Date.now(), connected = true;
const stream = new EventSource("outcore.events");

stream.onmessage = (event) => {
  const facts = JSON.parse(event.data), nav = document.querySelector("nav");
  const link = (page) => make("a", {href: page}, page[0].toUpperCase() + page.slice(1));
  if (!nav.children.length) nav.append(...facts.pages.map(link));
  [jobs, heard, connected] = [facts.jobs, Date.now(), true];
  show(jobs, jobs.length ? "" : "No outcore job has run on this cluster yet.");
};

stream.onerror = () => {
  connected = false;
  showSilence();
};

function showSilence() {
  const seconds = (Date.now() - heard) / 1000;
  if (connected && seconds <= SILENCE_SECONDS) return;
  const cut = jobs.some((job) => job.state === "running");
  const message = connected || cut
    ? `The scheduler has not answered for ${Math.round(seconds)} s. This is what it last said.`
    : "The cluster has stopped. This is how its jobs ended.";
  show(jobs.map((job) => job.state === "running" ? {...job, state: "unheard"} : job), message);
}
setInterval(showSilence, 1000);
