// Runs every test file in one process, so that they share a cluster and a browser.
import { readdirSync } from "node:fs";

await Promise.all(readdirSync(import.meta.dirname).filter((name) => name.endsWith(".test.js")).map((name) => import(`./${name}`)));
