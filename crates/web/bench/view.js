// Times `gpuscope view` in Chromium, and checks the goals.
// Usage: CHROMIUM=PROGRAM node bench/view.js GPUSCOPE TRACE:SECONDS...

import { readFileSync } from "node:fs";
import { chromium } from "@playwright/test";
import { serve } from "../tests/serve.js";

const MOVES = 400;
const MAX_MILLISECONDS = 50;
const MAX_MEGABYTES = 300;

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
  const times = [];
  for (let move = 0; move < moves; move++) {
    // It zooms in 40 steps, from the whole trace to single kernels, and out again. Every other move pans.
    const wheel =
      move % 2 ? { deltaX: move % 8 < 4 ? 300 : -300 } : { ctrlKey: true, deltaY: move % 160 < 80 ? -33 : 33 };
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
 * @param {string} gpuscope
 * @param {string} trace
 */
async function measure(gpuscope, trace) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  const began = performance.now();
  const server = await serve(gpuscope, [trace]);
  try {
    await page.goto(`${server.address}timeline`);
    await page.waitForFunction(() => document.querySelector("canvas")?.ariaBusy === "false", null, {
      timeout: 120_000,
    });
    const seconds = (performance.now() - began) / 1000;
    const times = await page.evaluate(zoomAndPan, MOVES);
    const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
    const renderers = processInfo.filter(({ type }) => type === "renderer").map(({ id }) => peakMegabytes(id));
    const [median = 0, tail = 0] = [0.5, 0.95].map((share) => times[Math.floor(share * MOVES)]);
    return { seconds, median, tail, page: Math.max(...renderers), server: peakMegabytes(server.pid) };
  } finally {
    server.stop();
    await browser.close();
  }
}

const [gpuscope = "gpuscope", ...traces] = process.argv.slice(2);
console.log("| Trace | Timeline shown | Median move | 95% of moves | Page | Server |\n|---|---:|---:|---:|---:|---:|");
for (const [trace = "", goal] of traces.map((word) => word.split(":"))) {
  const { seconds, median, tail, page, server } = await measure(gpuscope, trace);
  const isMet = seconds <= Number(goal) && tail <= MAX_MILLISECONDS && page <= MAX_MEGABYTES;
  const figures = [
    `${seconds.toFixed(2)} s`,
    `${median.toFixed(0)} ms`,
    `${tail.toFixed(0)} ms`,
    `${page.toFixed(0)} MB`,
    `${server.toFixed(0)} MB`,
  ];
  console.log(`| ${trace} | ${figures.join(" | ")} |${isMet ? "" : " MISSED"}`);
  if (!isMet) process.exitCode = 1;
}
