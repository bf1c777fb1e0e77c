import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { GPUSCOPE } from "./fixtures.js";
import { serve } from "./serve.js";

/** A trace of one kernel on this stream. */
function trace(stream) {
  const args = { correlation: 1, device: 0, stream };
  return JSON.stringify({
    traceEvents: [{ ph: "X", cat: "kernel", name: "k", pid: 0, tid: stream, ts: 0, dur: 9, args }],
  });
}

test("an open timeline reloads itself when its file is overwritten", async ({ page }) => {
  const folder = mkdtempSync(join(tmpdir(), "gpuscope-"));
  const file = join(folder, "run.json");
  writeFileSync(file, trace(7));
  const { address, stop } = await serve(GPUSCOPE, [file]);
  try {
    await page.goto(`${address}timeline`);
    await expect(page.locator("body")).toContainText("Stream 7");
    writeFileSync(file, trace(21));
    await page.keyboard.press("w");
    await expect(page.locator("body")).toContainText("Stream 21");
    await expect(page.locator("body")).not.toContainText("Stream 7");
  } finally {
    stop();
    rmSync(folder, { recursive: true });
  }
});
