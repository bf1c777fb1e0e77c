import { expect } from "@playwright/test";
import { point, shown } from "./fixtures.js";
import { addLaunch, test, writeTrace } from "./recordings.js";

const range = (name, ts, dur) => ({ ph: "X", cat: "user_annotation", name, pid: 7, tid: 7, ts, dur });

/** The share of a row's width that has the mark of a match. */
async function markedShare(page, title) {
  await shown(page);
  const row = await page.locator(".names > div", { hasText: title }).boundingBox();
  return page.locator("#plot").evaluate((canvas, y) => {
    const top = y - canvas.getBoundingClientRect().top + 5;
    const { data } = canvas.getContext("2d").getImageData(0, top, canvas.width, 1);
    return data.filter((red, at) => at % 4 === 0 && red === 0xb8 && data[at + 1] === 0x4a).length / canvas.width;
  }, row.y);
}

test("a search marks each column that holds a match, until Esc ends it", async ({ page, site, view }) => {
  const events = [];
  for (let at = 0; at < 12000; at++) addLaunch(events, at % 10 ? "common" : "rare", 4 * at, 4 * at + 2, 1);
  await view([writeTrace(site.folder, "rare.json", events)], "timeline");
  await shown(page);
  await page.getByLabel("Search events").fill("rare");
  expect(await markedShare(page, "Stream 7")).toBeGreaterThan(0.95);
  expect(await markedShare(page, "CUDA API")).toBe(0);
  await page.keyboard.press("Escape");
  expect(await markedShare(page, "Stream 7")).toBe(0);
  expect(page.url()).not.toContain("rare");
});

test("Up from a launch selects the range around it", async ({ page, site, view }) => {
  const events = [range("outer", 0, 100), range("later", 13000, 100), range("inside later", 13010, 10)];
  addLaunch(events, "k", 50, 60, 10);
  await view([writeTrace(site.folder, "ranges.json", events)], "timeline?from=0&to=100000");
  await page.mouse.click(...(await point(page, "CUDA API", 50.5)));
  await expect(page.locator("#panel h2")).toHaveText("cudaLaunchKernel");
  await page.keyboard.press("ArrowUp");
  await expect(page.locator("#panel h2")).toHaveText("outer");
});

test("a span's statistics are for each GPU, count no time twice, and list every name", async ({ page, site, view }) => {
  const events = [];
  addLaunch(events, "wide", 0, 10, 930, { tid: "main" });
  addLaunch(events, "wide", 2, 10, 930, { tid: "main", stream: 8 });
  addLaunch(events, "wide", 4, 10, 930, { tid: "main", device: 1 });
  for (let at = 0; at < 40; at++) addLaunch(events, `short ${at}`, 6 + 2 * at, 950 + at, 1, { tid: "main" });
  await view([writeTrace(site.folder, "gpus.json", events)], "timeline?span=0_1000000");
  await expect(page.locator("#panel tr", { hasText: "wide" })).toHaveText(["930 µs93%2wide", "930 µs93%1wide"]);
  await page.getByText("And 11 more").click();
  await expect(page.locator("#panel tr:visible", { hasText: "short" })).toHaveCount(40);
  await expect(page.locator("#names")).toContainText("Thread #1");
});
