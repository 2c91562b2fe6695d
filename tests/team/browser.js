// Usage: node browser.js CHROMIUM URL PASSWORD
// Signs in to the status page, follows its link to the last week, and prints what it saw as JSON.
const { chromium } = require("playwright-core");

async function main(executablePath, url, password) {
  const args = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
  const browser = await chromium.launch({ executablePath, args });
  const page = await browser.newPage({ httpCredentials: { username: "anyone", password } });
  const requests = [];
  const complaints = [];
  page.on("request", (request) => requests.push(request.url()));
  page.on("console", (message) => complaints.push(message.text()));
  page.setDefaultTimeout(120000);
  await page.goto(url);
  await page.getByRole("link", { name: "Last week" }).click();
  await page.waitForURL(/week/);
  const seen = await page.evaluate(() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    return {
      chosen: document.querySelector("[aria-current=true]").innerText,
      rows: all("tbody tr").map((row) => [...row.cells].map((cell) => cell.innerText)),
      elements: [...new Set(all("body *").map((element) => element.localName))],
      bars: all("#gradle figure path").map((bar) => ({
        colour: getComputedStyle(bar).fill,
        height: bar.getBoundingClientRect().height,
      })),
    };
  });
  await page.setViewportSize({ width: 375, height: 700 });
  seen.width = await page.evaluate(() => document.documentElement.scrollWidth);
  await browser.close();
  console.log(JSON.stringify({ ...seen, requests, complaints }));
}

main(...process.argv.slice(2));
