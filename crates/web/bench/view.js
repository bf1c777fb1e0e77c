// Times `gpuscope view` in Chromium, and checks the goals.
// Usage: CHROMIUM=PROGRAM node bench/view.js GPUSCOPE INPUT[:GOAL=LIMIT,...]...
// The goals are `timeline` and `overview` in seconds, and `server` in MB. An input is a trace, or the folder of a job.

/** @import { Browser, Page } from "@playwright/test" */

import { readFileSync } from "node:fs";
import { chromium } from "@playwright/test";
import { serve } from "../tests/serve.js";

const MOVES = 400;
const MAX_MILLISECONDS = 50;
const MAX_PAGE_MEGABYTES = 300;
const TIMEOUT = 300_000;
const BROWSER_START = 3000;

/** @param {number | undefined} pid */
const peakMegabytes = (pid) =>
  Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1024e-6;

/**
 * Runs in the page. Each time is from a turn of the wheel until the server's answer is painted.
 * @param {number} moves
 */
async function zoomAndPan(moves) {
  const canvas = document.querySelector("canvas");
  if (!canvas) throw new Error("there is no timeline");
  const { start, end } = await (await fetch("timeline/rows")).json();
  const turn = (100 * Math.log((end - start) / 100_000)) / 50;
  const times = [];
  for (let move = 0; move < moves; move++) {
    // It zooms in 50 steps, from the whole trace to 100 µs, and out again. Every other move pans.
    const wheel =
      move % 2 ? { deltaX: move % 8 < 4 ? 300 : -300 } : { ctrlKey: true, deltaY: move % 200 < 100 ? -turn : turn };
    await new Promise((resolve) => setTimeout(resolve, 10 + (move % 17)));
    const began = performance.now();
    await new Promise((resolve) => {
      const observer = new MutationObserver(() => canvas.ariaBusy === "false" && resolve(observer.disconnect()));
      observer.observe(canvas, { attributeFilter: ["aria-busy"] });
      canvas.dispatchEvent(new WheelEvent("wheel", { ...wheel, bubbles: true, cancelable: true }));
    });
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b);
}

/**
 * Starts a new server, and gives it with a new page to `use`, which also gets a clock of the seconds since the command.
 * @template Result
 * @param {string} gpuscope
 * @param {string} input
 * @param {(page: Page, address: string, seconds: () => number, browser: Browser) => Promise<Result>} use
 */
async function withServer(gpuscope, input, use) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  page.setDefaultTimeout(TIMEOUT);
  // A user's browser is running already, and Chromium takes a core for a while after its start.
  await page.waitForTimeout(BROWSER_START);
  const began = performance.now();
  const server = await serve(gpuscope, [input]);
  try {
    const result = await use(page, server.address, () => (performance.now() - began) / 1000, browser);
    return { ...result, server: peakMegabytes(server.pid) };
  } finally {
    server.stop();
    await browser.close();
  }
}

/** @param {Page} page */
const painted = (page) => page.waitForFunction(() => document.querySelector("canvas")?.ariaBusy === "false");

/**
 * Opens the timeline first in one server, and the overview first in another. Each then shows the other page too.
 * @param {string} gpuscope
 * @param {string} input
 */
async function measure(gpuscope, input) {
  const first = await withServer(gpuscope, input, async (page, address, seconds, browser) => {
    await page.goto(`${address}timeline`);
    await painted(page);
    const timeline = seconds();
    await page.locator("#names", { hasNotText: "loading…" }).waitFor();
    const complete = seconds();
    const times = await page.evaluate(zoomAndPan, MOVES);
    const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
    const renderers = processInfo.filter(({ type }) => type === "renderer").map(({ id }) => peakMegabytes(id));
    await page.goto(address);
    return { timeline, complete, move: times[Math.floor(0.95 * MOVES)] ?? 0, page: Math.max(...renderers) };
  });
  const second = await withServer(gpuscope, input, async (page, address, seconds) => {
    await page.goto(address);
    await page.locator(".verdict").first().waitFor();
    const overview = seconds();
    await page.goto(`${address}timeline`);
    await painted(page);
    await page.locator("#names", { hasNotText: "loading…" }).waitFor();
    return { overview };
  });
  return { ...first, ...second, server: Math.max(first.server, second.server) };
}

const [gpuscope = "gpuscope", ...inputs] = process.argv.slice(2);
console.log("| Input | Timeline | With projected ranges | Overview | 95% of moves | Page | Server |");
console.log("|---|---:|---:|---:|---:|---:|---:|");
for (const [input = "", goals = ""] of inputs.map((word) => word.split(":"))) {
  const results = await measure(gpuscope, input);
  const stated = Object.fromEntries(new URLSearchParams(goals.replaceAll(",", "&")));
  const limits = Object.entries({ move: MAX_MILLISECONDS, page: MAX_PAGE_MEGABYTES, ...stated });
  const measured = new Map(Object.entries(results));
  const missed = limits.filter(([name, limit]) => !(Number(measured.get(name)) <= Number(limit))).map(([name]) => name);
  const figures = [
    ...[results.timeline, results.complete, results.overview].map((seconds) => `${seconds.toFixed(2)} s`),
    `${results.move.toFixed(0)} ms`,
    ...[results.page, results.server].map((megabytes) => `${megabytes.toFixed(0)} MB`),
  ];
  console.log(`| ${input} | ${figures.join(" | ")} |${missed.length > 0 ? ` MISSED ${missed}` : ""}`);
  if (missed.length > 0) process.exitCode = 1;
}
