import { expect } from "@playwright/test";
import { PLANTED } from "./fixtures.js";
import { addLaunch, test, writeTrace } from "./recordings.js";

test("a report shows its names at 1280 px, and filters by the text that it shows", async ({ page, site }) => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await page.goto(`${site.address}reports?report=cuda_gpu_trace`);
  await expect(page.locator("tbody tr").first().getByText("transpose")).toBeInViewport({ ratio: 1 });
  for (const [text, rows] of [
    ["5,000", ["tiny"]],
    ["5.00 ms", ["tiny"]],
    ["200 µs", [/./, /./, /./]],
  ]) {
    await page.goto(`${site.address}reports?q=${text}`);
    await expect(page.locator("tbody .symbol")).toHaveText(rows);
  }
});

test("an export sorts and filters only the reports that it holds in full", async ({ page, site, openExport }) => {
  await openExport(site.run);
  await page.getByRole("link", { name: "Reports" }).click();
  await expect(page.getByRole("button", { name: "Instances" })).toBeVisible();
  await page.getByRole("link", { name: "cuda_gpu_trace" }).click();
  await expect(page.locator(".toolbar:visible")).toContainText("1 to 200 of 5,003 rows. To sort and filter all");
  await expect(page.locator("button.sort:visible, input:visible")).toHaveCount(0);
});

test("each finding's link in an export selects its own line", async ({ page, openExport }) => {
  await openExport(PLANTED);
  await page.getByRole("link", { name: "Kernels", exact: true }).click();
  await page.getByRole("link", { name: "matmul_6x6" }).first().click();
  for (const line of ["kernels.cu:30", "kernels.cu:26"]) {
    await page.getByRole("link", { name: line }).first().click();
    await expect(page.locator(".lines tr[aria-current]:visible")).toHaveAttribute("data-line", line);
    await page.goBack();
  }
});

test("a report's changes come from unrounded values, and a thread with a label has no made-up id", async ({
  page,
  site,
  view,
}) => {
  // The short kernel's share is 0.12% and 0.10%, which are both shown as 0.1.
  const files = [12, 10].map((short) => {
    const events = [];
    addLaunch(events, "long", 0, 10, 10000 - short, { tid: "main" });
    addLaunch(events, "short", 2, 20000, short, { tid: "main" });
    return writeTrace(site.folder, `share-${short}.json`, events);
  });
  const address = await view(files, "reports?base=1");
  await expect(page.locator("tbody tr", { hasText: "short" }).locator("td").nth(1)).toHaveText(/^0\.10\.1\s+\+20\.0%$/);
  await page.goto(`${address}reports?report=cuda_api_trace`);
  await expect(page.getByRole("cell", { name: "#1", exact: true })).toHaveCount(2);
});
