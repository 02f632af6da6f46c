// The servers come from `make test-typescript`, at the top of the repository.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import mysql from "mysql2/promise";
import pg from "pg";
import { sign } from "tejime";
import { startCoordinator } from "tejime/testing";

function setting(name) {
  assert.ok(process.env[name], `${name} is not set; run make test-typescript at the top of the repository`);
  return process.env[name];
}

export const pgBouncerHost = new URL(setting("TEJIME_TEST_PGBOUNCER_URL")).host;
export const binary = setting("TEJIME_TEST_BINARY");
export const signingKey = "a signing key for the tests";
export const signingKeys = [signingKey];
export const quiet = { error() {} };
export const never = () => assert.fail("this must not be called");
export const newId = () => randomUUID();

export const coordinatorWith = (options) => startCoordinator({ binary, signingKey, ...options });

async function connect(dialect, url) {
  if (dialect === "mysql") {
    const connection = await mysql.createConnection({ uri: url, multipleStatements: true });
    return { query: async (sql) => (await connection.query(sql))[0], close: () => connection.end() };
  }
  const client = new pg.Client(url);
  await client.connect();
  return { query: async (sql) => (await client.query(sql)).rows, close: () => client.end() };
}

/** Makes a database with a table of accounts and, unless it is to be bare, the tables that the Go program prints. */
export async function newDatabase(dialect, { bare = false } = {}) {
  const url = new URL(setting(`TEJIME_TEST_${dialect.toUpperCase()}_URL`));
  const name = `ts_${newId().slice(0, 8)}`;
  const server = await connect(dialect, url.href);
  await server.query(`CREATE DATABASE ${name}`).finally(server.close);
  url.pathname = name;

  const { query, close } = await connect(dialect, url.href);
  await query("CREATE TABLE account (id VARCHAR(64) PRIMARY KEY, balance INTEGER NOT NULL CHECK (balance >= 0))");
  if (!bare) await query(String(execFileSync(binary, ["schema", "--dialect", dialect])));
  return {
    name,
    url: url.href,
    query,
    close,
    async newAccount(id = newId()) {
      await query(`INSERT INTO account VALUES ('${id}', 100)`);
      return id;
    },
    balance: async (id) => (await query(`SELECT balance FROM account WHERE id = '${id}'`))[0].balance,
    count: async (from) => Number((await query(`SELECT count(*) AS n FROM ${from}`))[0].n),
  };
}

/** Serves a listener of node:http on a free port, until the test ends. */
export async function listen(t, listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Returns the function that makes the coordinator's calls for one branch. */
export function branchOf(payload, overrides = {}) {
  const body = typeof payload === "string" ? payload : JSON.stringify(payload);
  const headers = {
    "tejime-cluster": "tests",
    "tejime-transaction": newId(),
    "tejime-began": "2026-01-02T03:04:05.123456789Z",
    "tejime-branch": "step",
    "tejime-digest": createHash("sha256").update(body).digest("hex"),
    ...overrides,
  };
  return (op, { url = "http://localhost/step", key = signingKey } = {}) =>
    sign(new Request(url, { method: "POST", body, headers: { ...headers, "tejime-op": op } }), key);
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** Waits for something that sends no event. */
export async function eventually(holds) {
  const giveUpAt = performance.now() + 90_000;
  while (!(await holds())) {
    assert.ok(performance.now() < giveUpAt, `this never held: ${holds}`);
    await sleep(20);
  }
}

/** Stops a process. It goes on serving until the system delivers the signal, so this waits for that. */
export async function freeze(pid) {
  process.kill(pid, "SIGSTOP");
  await eventually(() => String(execFileSync("ps", ["-o", "state=", "-p", String(pid)])).startsWith("T"));
}

/** Returns the error of a promise that must reject with one of a class. */
export async function failure(promise, type = Error) {
  const error = await promise.then(
    (value) => assert.fail(`there was no ${type.name}, but ${JSON.stringify(value)}`),
    (error) => error,
  );
  if (!(error instanceof type)) throw error;
  return error;
}
