import { expect } from "@playwright/test";
import { HOSTILE, point, shown, test } from "./fixtures.js";

const STEP = "timeline?from=0&to=1000000";

test("a user goes from the overview to a kernel, its launch, its counters, its source and a baseline", async ({
  page,
  site,
}) => {
  await page.goto(site.address);
  await expect(page.locator("h1")).toContainText("Launch bound");
  await page.getByRole("link", { name: "step", exact: true }).click();

  await page.mouse.move(...(await point(page, "Stream 7", 200)));
  const [from, to] = await shown(page);
  await page.keyboard.press("w");
  const [nearerFrom, nearerTo] = await shown(page);
  expect(nearerTo - nearerFrom).toBeLessThan(0.8 * (to - from));

  await page.mouse.click(...(await point(page, "Stream 7", 200)));
  const panel = page.locator("#panel");
  await expect(panel).toContainText("void transpose<0>(float const*, float*)");
  await expect(panel).toContainText(/duration200 µs.*since its call90.0 µs.*grid128x128/);
  await page.getByRole("button", { name: "Go to its launch" }).click();
  await expect(panel.locator("h2")).toHaveText("cudaLaunchKernel");
  await expect(panel).toContainText("0.000010000 s");
  await page.keyboard.press("l");
  await page.getByRole("link", { name: "Open its counters" }).click();

  await expect(page.locator("h1")).toContainText("transpose<0>");
  await expect(page.locator(".finding")).toContainText("bank-conflicts");
  await page.getByRole("link", { name: "kernels.cu:79" }).click();
  await expect(page.locator(".lines tr[aria-current]")).toContainText("= tile[tx][y];");
  await expect(page.locator(".lines .remark")).toContainText("bank-conflicts");

  await page.getByLabel("Baseline").selectOption("1.10");
  await expect(page.locator(".lines tr[aria-current] .base").first()).toBeVisible();
  await page.getByRole("link", { name: "Details" }).click();
  // ncu measured 88.9 and 44.5 µs.
  await expect(page.locator(".facts > div", { hasText: /^Duration/ })).toContainText(/88.9 µs44.5 µs\s+\+99.8%/);
});

test("the wheel, a pinch, dragging and the keys all move the view", async ({ page, site }) => {
  await page.goto(`${site.address}timeline?from=5000000&to=6000000`);
  await page.mouse.move(...(await point(page, "Stream 7", 5500)));
  const change = async (act) => {
    const [from, to] = await shown(page);
    await act();
    const [newFrom, newTo] = await shown(page);
    const sign = (value) => (Math.abs(value) < (to - from) / 100 ? 0 : Math.sign(value));
    return { later: sign(newFrom + newTo - from - to), wider: sign(newTo - newFrom - (to - from)) };
  };
  const pinch = async () => {
    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -20);
    await page.keyboard.up("Control");
  };
  const drag = async () => {
    await page.mouse.down();
    await page.mouse.move(1000, 400, { steps: 3 });
    await page.mouse.up();
  };
  expect(await change(pinch)).toEqual({ later: 0, wider: -1 });
  expect(await change(() => page.keyboard.press("s"))).toEqual({ later: 0, wider: 1 });
  expect(await change(() => page.mouse.wheel(200, 0))).toEqual({ later: 1, wider: 0 });
  expect(await change(() => page.keyboard.press("a"))).toEqual({ later: -1, wider: 0 });
  expect(await change(() => page.keyboard.press("d"))).toEqual({ later: 1, wider: 0 });
  expect(await change(drag)).toEqual({ later: -1, wider: 0 });
});

test("overlapping kernels are both painted, and a name like a script stays text", async ({ page, site }) => {
  await page.goto(site.address + STEP);
  const opacity = ([x, y]) =>
    page.locator("#plot").evaluate(
      (canvas, { x, y }) => {
        const { left, top } = canvas.getBoundingClientRect();
        return canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data[3];
      },
      { x, y },
    );
  const places = [
    await point(page, "Stream 7", 750),
    await point(page, "Stream 7", 750, 1),
    await point(page, "Stream 7", 450),
  ];
  expect(await Promise.all(places.map(opacity))).toEqual([255, 255, 0]);

  await page.mouse.move(...places[1]);
  await expect(page.getByRole("tooltip")).toHaveText("overlappingKernel · 200 µs");
  await page.mouse.click(...places[0]);
  await expect(page.getByRole("tooltip")).toContainText(HOSTILE);
  await expect(page.locator("#panel h2")).toHaveText(HOSTILE);
  await page.keyboard.press("m");
  await expect(page.locator("#panel td .symbol").first()).toHaveAttribute("title", HOSTILE);
  for (const other of ["overview", "reports"]) {
    await page.goto(site.address + other);
    await expect(page.locator("td .symbol", { hasText: "<script>" })).toBeVisible();
  }
});

test("a span has its statistics, and a link restores it with the pins and folds", async ({ page, site }) => {
  await page.goto(site.address + STEP);
  const [start, end] = [await point(page, "Stream 7", 200), await point(page, "Stream 7", 950)];
  await page.keyboard.down("Shift");
  await page.mouse.move(...start);
  await page.mouse.down();
  await page.mouse.move(...end, { steps: 3 });
  await page.mouse.up();
  await page.keyboard.up("Shift");
  await page.getByRole("button", { name: "Pin CUDA API" }).click();
  await page.getByRole("button", { name: /GPU 0/ }).click();
  await shown(page);

  await page.reload();
  await expect(page.locator("#panel tr", { hasText: "overlapping" })).toHaveText("200 µs27%1overlapping");
  await expect(page.locator("#panel tr", { hasText: "transpose" })).toContainText(/^(99|10\d)/);
  await expect(page.locator("#pinned")).toContainText("CUDA API");
  await expect(page.locator("#names")).not.toContainText("Stream 7");
  await page.getByRole("link", { name: "Diagnose this span" }).click();
  await expect(page.locator("main")).not.toContainText("tiny");
});

test("search and the arrow keys need no mouse", async ({ page, site }) => {
  await page.goto(`${site.address}timeline`);
  await shown(page);
  await page.keyboard.press("/");
  await page.keyboard.type("TINY");
  for (const [key, match] of [
    ["Enter", "1"],
    ["Enter", "2"],
    ["Shift+Enter", "1"],
    ["Shift+Enter", "5,000"],
  ]) {
    await page.keyboard.press(key);
    await expect(page.locator("#matches")).toHaveText(`${match} of 5,000`);
    await expect(page.locator("#panel")).toContainText(`${((1998 + 4 * match.replace(",", "")) / 1e6).toFixed(9)} s`);
  }
  await page.keyboard.press("Escape");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("ArrowLeft");
  await expect(page.locator("#panel")).toContainText("0.021994000 s");
  await shown(page);
  await page.reload();
  await expect(page.locator("#panel")).toContainText("0.021994000 s");
  await page.keyboard.press("ArrowDown");
  await expect(page.locator("#panel h2")).toHaveText("overlapping");
});
