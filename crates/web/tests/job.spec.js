import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { addLaunch, test, writeTrace } from "./recordings.js";

/**
 * Writes three ranks of 10 steps. Rank 1 computes for 800 µs and the others for 400, and then all reduce for 100. Each
 * rank's clock is a second ahead of the one before.
 */
function writeJob(parent) {
  const folder = join(parent, "ranks");
  mkdirSync(folder);
  for (const rank of [0, 1, 2]) {
    const events = [];
    for (let step = 0; step < 10; step++) {
      const [start, work] = [1e6 * rank + 10 + 900 * step, rank === 1 ? 800 : 400];
      addLaunch(events, "gemm", start - 8, start, work);
      addLaunch(events, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", start - 4, start + work, 900 - work);
    }
    const header = { distributedInfo: { backend: "nccl", rank, world_size: 3 }, host_name: `node${rank}` };
    writeTrace(folder, `rank${rank}.json`, events, header);
  }
  return folder;
}

test("a folder opens as one job, from its heat map to a collective's peers", async ({ page, site, view }) => {
  await view([writeJob(site.folder)]);
  await page.getByRole("link", { name: "Compare the ranks" }).click();
  await expect(page.locator("main")).toContainText(/Rank 1.* is the straggler/);
  await expect(page.locator(".heat-map tbody tr")).toContainText(["400 µs500 µs", "800 µs100 µs", "400 µs500 µs"]);
  await page
    .getByRole("link", { name: /^Rank 1: works for 800 µs of 900 µs, \+100%/ })
    .nth(3)
    .click();
  await expect(page.locator("#panel tr", { hasText: "gemm" })).toContainText(["400 µs", "800 µs", "400 µs"]);
  await expect(page.locator("#names")).toContainText("rank 2 · GPU");

  await page.getByLabel("Search events").fill("AllReduce");
  await page.keyboard.press("Enter");
  await expect(page.locator(".peers button")).toHaveText(["rank 1 · 400 µs later", /first/, /first/]);
  await page.getByRole("button", { name: "rank 1 · 400 µs later" }).click();
  await expect(page.locator("#panel")).toContainText("duration100 µs");

  await page.getByRole("link", { name: "Job", exact: true }).click();
  await page.getByRole("link", { name: "Job Rank Summary" }).click();
  await expect(page.locator("tbody tr")).toContainText(["node0", "node1", "node2"]);
});
