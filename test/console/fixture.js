// Three real nodes on loopback, and a browser.
import { spawn } from "node:child_process";
import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const patience = Number(process.env.PATIENCE_SECONDS ?? 90) * 1000;
export const rootRule = "RootManageSharedAccessKey";

export async function eventually(check) {
  for (const deadline = Date.now() + patience; ; await sleep(100)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Claims a port as test/harness does, by listening on the even one before it. */
async function freeAddress() {
  const listen = async (port) => {
    const server = createServer().listen(port, "127.0.0.1").unref();
    await once(server, "listening");
    return server;
  };
  return eventually(async () => {
    const guard = 10000 + 2 * Math.floor(Math.random() * 7500);
    await listen(guard);
    (await listen(guard + 1)).close();
    return `127.0.0.1:${guard + 1}`;
  });
}

const healthy = (node) => eventually(async () => {
  const response = await fetch(`http://${node.address}/health`).catch(() => undefined);
  if (!response?.ok) throw new Error(`${node.name} is not healthy:\n${node.log}`);
});

/** namespace has the Queues and Topics of an entities file. */
export async function startCluster(namespace = {}) {
  const dir = await mkdtemp(join(tmpdir(), "raftbus-console-"));
  const key = randomBytes(32).toString("base64");
  const env = { RAFTBUS_KEY: key, RAFTBUS_CLUSTER_SECRET: randomBytes(32).toString("hex") };
  const entities = join(dir, "Config.json");
  await writeFile(entities, JSON.stringify({ UserConfig: { Namespaces: [{ Name: "sbemulatorns", ...namespace }] } }));
  const nodes = [];
  for (const name of ["n1", "n2", "n3"]) nodes.push({ name, address: await freeAddress(), peer: await freeAddress(), log: "" });
  function start(node) {
    node.process = spawn(process.env.RAFTBUS_TEST_BINARY, [
      "serve", "--supervised", "--name", node.name, "--data", join(dir, node.name), "--entities", entities,
      "--listen", node.address, "--cluster-listen", node.peer, "--join", nodes.map(({ peer }) => peer).join(),
    ], { env });
    node.process.stderr.on("data", (text) => (node.log += text));
    node.ended = once(node.process, "exit");
  }
  nodes.forEach(start);
  const cluster = {
    key, nodes,
    leader: () => eventually(async () => {
      const status = await cluster.api("GET", "status");
      const leader = nodes.find((node) => node.name === status.leader && !node.process.killed);
      if (!leader) throw new Error("There is no leader.");
      return leader;
    }),
    follower: () => cluster.leader().then((leader) => nodes.find((node) => node !== leader && !node.process.killed)),
    /** Stops nodes as a hung machine would, until the function that it returns is called or the test ends. */
    freeze(t, ...frozen) {
      // The child's own kill would mark it as killed.
      const signal = (name) => frozen.forEach((node) => process.kill(node.process.pid, name));
      const thaw = () => signal("SIGCONT");
      signal("SIGSTOP");
      t.after(async () => {
        thaw();
        await Promise.all(nodes.map(healthy));
      });
      return thaw;
    },
    /** Starts nodes again that were killed, and waits until the cluster is whole. */
    async restart(...stopped) {
      for (const node of stopped) node.process.kill("SIGKILL");
      await Promise.all(stopped.map((node) => node.ended));
      stopped.forEach(start);
      await Promise.all(nodes.map(healthy));
    },
    async api(method, endpoint, query = {}, body = undefined) {
      const expiry = Math.floor(Date.now() / 1000) + 3600;
      const signature = createHmac("sha256", key).update(`localhost\n${expiry}`).digest("base64");
      const { address } = nodes.find((node) => !node.process.killed);
      const response = await fetch(`http://${address}/$api/${endpoint}?${new URLSearchParams(query)}`, {
        method, body: JSON.stringify(body),
        headers: { Authorization: `SharedAccessSignature sr=localhost&sig=${encodeURIComponent(signature)}&se=${expiry}&skn=${rootRule}` },
      });
      const answer = await response.json();
      if (!response.ok) throw new Error(`${method} ${endpoint}: ${answer.error}`);
      return answer;
    },
    send: (path, messages) => cluster.api("POST", "messages", { path }, { messages }),
    placeDead: (path, messages) => cluster.api("POST", "place", { path: `${path}/$DeadLetterQueue` }, { messages }),
    async stop() {
      for (const node of nodes) node.process.kill("SIGKILL");
      await Promise.all(nodes.map((node) => node.ended));
      await rm(dir, { recursive: true });
    },
  };
  await Promise.all(nodes.map(healthy));
  return cluster;
}

export const startBrowser = () => chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });

export async function newPage(browser, options) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  page.setDefaultTimeout(patience);
  return page;
}

export async function signIn(page, key, name = rootRule) {
  await page.getByLabel("Key name").fill(name);
  await page.getByLabel("Key or connection string").fill(key);
  await page.keyboard.press("Enter");
}

export const visit = (page, name, query = {}) => page.goto(`${page.url().split("#")[0]}#/${name}?${new URLSearchParams(query)}`);

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
