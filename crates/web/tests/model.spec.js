import { expect } from "@playwright/test";
import { shown } from "./fixtures.js";
import { test, writeModel } from "./recordings.js";

test("a user goes from a slow step to its module, line and operator, and to the kernel", async ({
  page,
  site,
  view,
}) => {
  await view([writeModel(site.folder)], "steps");
  await expect(page.locator("h1")).toHaveText("The median steady step takes 1.00 ms");
  await page.getByRole("link", { name: /^Step 7: 2.00 ms, GPU busy 38%/ }).click();
  await expect(page.locator("#panel h2")).toHaveText("2.00 ms selected");
  await page.getByRole("link", { name: "Modules and lines of this span" }).click();
  await expect(page.locator("h1")).toHaveText("This span has 750 µs of GPU time");

  await page.getByRole("link", { name: "Show the whole run" }).click();
  await expect(page.locator("h1")).toHaveText("A steady step has 750 µs of GPU time");
  await expect(page.locator(".tree tr", { hasText: "Block_{0-2}" })).toContainText("60.0%450 µs150 µs300 µs");
  await expect(page.locator(".listing tbody tr:not(.file)")).toContainText(["60.0%450 µs10", "40.0%300 µs20"]);
  // The head's two products have 2 * 1024 * 1024 * 8192 FLOPs each.
  await expect(page.locator("section.operators tr", { hasText: "8192" })).toContainText("114.5 TFLOP/s");
  await expect(page.locator(".roofline circle")).toHaveCount(2);
  await page.getByRole("button", { name: "Parts of Net" }).click();
  await expect(page.locator(".tree tbody tr:visible")).toHaveCount(1);

  await page.locator(".icicle a", { hasText: /Block_\{0-2\} \(backward\)/ }).click();
  await expect(page.locator(".note")).toContainText("450 µs, 60% of the GPU time");
  await page.getByRole("link", { name: "10", exact: true }).click();
  await page.locator("section.operators td").getByRole("link", { name: "aten::mm" }).click();
  await expect(page.locator("#panel h2")).toHaveText("block_gemm_grad");
  await expect(page.locator("#panel .origin")).toContainText(/aten::mm backward.*bf16 1024x1024.*Block_2.*net.py:10/);

  await page.getByRole("link", { name: "net.py:10" }).click();
  await expect(page.locator(".listing tr[aria-current]")).toContainText("450 µs");
});

test("reports lead to the timeline and back, and each page keeps its state", async ({ page, site, view }) => {
  await view([writeModel(site.folder), writeModel(site.folder, "faster.json", 50)], "reports?sort=-3");
  await page.getByRole("link", { name: "head_gemm", exact: true }).click();
  await expect(page.locator("#matches")).toHaveText("1 of 12");
  await page.getByRole("link", { name: "Open its row in the report" }).click();
  await expect(page.locator("tbody .symbol")).toHaveText(["head_gemm_grad", "head_gemm"]);

  await page.getByRole("link", { name: "Timeline" }).click();
  await page.locator("#panel").getByRole("button", { name: "train" }).click();
  await expect(page.locator("#panel h2")).toHaveText("train");
  await page.keyboard.press("f");
  const edge = await page.getByRole("separator", { name: "Width of the names" }).boundingBox();
  await page.mouse.move(edge.x + 3, edge.y + 50);
  await page.mouse.down();
  await page.mouse.move(400, edge.y + 50);
  await page.mouse.up();
  await page.getByRole("separator", { name: "Height of the details" }).press("ArrowUp");
  await expect.poll(() => page.url()).toContain("panel=280");
  const span = await shown(page);

  await page.getByRole("link", { name: "Model" }).click();
  await page.getByRole("button", { name: "Calls" }).click();
  await page.getByLabel("Baseline").selectOption("1");
  await expect(page.locator(".tree tr", { hasText: "Head" })).toContainText(/300 µs150 µs\s+\+100%/);
  await expect(page.getByRole("columnheader", { name: "Calls" })).toHaveAttribute("aria-sort", "descending");
  await page.getByRole("link", { name: "Reports" }).click();
  await expect(page.getByLabel("Filter rows")).toHaveValue("head_gemm");
  await expect(page.getByLabel("Baseline")).toHaveValue("1");
  await page.getByRole("link", { name: "Timeline" }).click();
  await expect(page.locator("#panel h2")).toHaveText("train");
  expect((await shown(page))[1]).toBeCloseTo(span[1], -1);
  expect((await page.locator("#names").boundingBox()).width).toBe(400);
});

test("an export has the model and a timeline of three steady steps", async ({ page, site, openExport }) => {
  await openExport(writeModel(site.folder));
  await page.getByRole("link", { name: "Model" }).click();
  await expect(page.locator(".tree")).toContainText("Head");
  await page.getByRole("link", { name: "Timeline" }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(/^Steady steps \d+ to \d+$/);
  const heads = page.getByTitle("head_gemm · 100 µs");
  await expect(heads).toHaveCount(3);
  const { width } = await heads.first().boundingBox();
  await page.getByLabel("Zoom").fill("2");
  expect((await heads.first().boundingBox()).width / width).toBeCloseTo(4, 1);
});
