import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import {
  Aborted,
  ApiError,
  BranchRefused,
  LosslessNumber,
  NotApplied,
  OutcomeUnknown,
  Tejime,
  Unreachable,
} from "tejime";
import { startCoordinator } from "tejime/testing";
import { coordinatorWith, eventually, failure, freeze, gate, listen, newId } from "./support/rig.js";

const coordinator = await coordinatorWith();
const { client } = coordinator;
after(coordinator.stop);

/** A participant that echoes its payload, and answers with the status in its path. At /held it waits for `hold`. */
async function participant(t) {
  const calls = [];
  const hold = gate();
  const url = await listen(t, async (request, response) => {
    const body = await text(request);
    calls.push(request.headers["tejime-op"]);
    if (request.url === "/held") await hold.opened;
    response.writeHead(Number(request.url.slice(1)) || 200, { "content-type": "application/json" }).end(body);
  });
  return { url, calls, hold };
}

const sagaOf = (action, more = {}) => ({ id: newId(), steps: [{ name: "only", action, ...more }] });

/** The address of a node that was started here and has gone. */
async function goneNode() {
  const node = await coordinatorWith();
  await node.stop();
  return node.url;
}

test("a saga keeps every digit, and a repeat joins it", async (t) => {
  const { url, calls } = await participant(t);
  const payload = { yen: 2n ** 63n + 1n, rate: new LosslessNumber("0.1234567890123456789012345"), n: 1.5 };
  const saga = sagaOf(url, { payload });
  const first = await client.run(saga);
  assert.deepEqual(first.branches[0].result, payload);
  assert.match(first.commit_timestamp, /\.\d{9}Z$/);
  assert.equal((await client.run(saga)).commit_timestamp, first.commit_timestamp);
  assert.deepEqual(calls, ["action"]);
  assert.equal((await failure(client.run({ ...saga, timeout: "1h" }), ApiError)).code, "id_reused");
});

test("an abort, an unknown outcome, a commit that is not applied and a refused request are different errors", async (t) => {
  const { url, hold } = await participant(t);
  assert.equal((await failure(client.run(sagaOf(`${url}/422`)), Aborted)).transaction.reason.branch, "only");
  assert.equal((await failure(client.run(sagaOf(url, { pivto: true })), ApiError)).status, 400);
  await failure(client.wait("never started"), OutcomeUnknown);

  const saga = sagaOf(`${url}/held`);
  assert.equal((await failure(client.run(saga, { signal: AbortSignal.timeout(50) }), OutcomeUnknown)).id, saga.id);

  const tcc = { mode: "tcc", id: newId(), branches: [{ name: "seat", try: url, confirm: `${url}/held`, cancel: url }] };
  assert.equal((await client.run(tcc, { until: "decided" })).status, "committing");
  const impatient = new AbortController();
  async function answerOnce(address, init) {
    if (init.method === "GET") impatient.abort();
    return fetch(address.replace(/\?.*/, ""), init);
  }
  await failure(new Tejime(coordinator.url, { fetch: answerOnce }).run(tcc, impatient), NotApplied);

  hold.open();
  assert.equal((await client.run(saga)).status, "committed");
});

test("a request whose reply is lost is sent again under its id", async (t) => {
  const { url, calls } = await participant(t);
  const bodies = [];
  async function loseTwo(address, init) {
    const reply = await fetch(address, init);
    if (bodies.push(init.body) <= 2) throw new Error("the reply was lost");
    return reply;
  }
  await new Tejime(coordinator.url, { fetch: loseTwo }).run(sagaOf(url));
  assert.equal(new Set(bodies.slice(0, 3)).size, 1);
  assert.deepEqual(calls, ["action"]);
});

test("a node that is down or unwell is passed over, and only a request that may have landed is unknown", async (t) => {
  const { url } = await participant(t);
  const down = await goneNode();
  const unwell = await listen(t, (_, response) => response.writeHead(503).end());
  assert.equal((await new Tejime([down, unwell, coordinator.url]).run(sagaOf(url))).status, "committed");
  await failure(new Tejime(down, { retryForMs: 0 }).run(sagaOf(url)), Unreachable);
  await failure(new Tejime([unwell, down], { retryForMs: 0 }).run(sagaOf(url)), OutcomeUnknown);
});

test("a frozen node is left within 3 s, under the same id", async (t) => {
  const { url, calls } = await participant(t);
  const frozen = await coordinatorWith();
  t.after(frozen.stop);
  await freeze(frozen.pid);

  // The client's clock is fake, so that a busy machine cannot fail the test.
  t.mock.timers.enable({ apis: ["setTimeout", "setInterval"] });
  const sent = [];
  const spy = (address, init) => {
    if (init.body) sent.push({ node: new URL(address).origin, body: init.body });
    if (sent.length > 1) t.mock.timers.reset();
    return fetch(address, init);
  };
  const running = new Tejime([frozen.url, coordinator.url], { fetch: spy }).run(sagaOf(url));
  for (let ms = 0; ms < 3000 && sent.length < 2; ms += 50) {
    t.mock.timers.tick(50);
    await new Promise(setImmediate);
  }
  assert.deepEqual(
    sent.map(({ node }) => node),
    [frozen.url, coordinator.url],
  );
  assert.equal(sent[0].body, sent[1].body);
  assert.equal((await running).status, "committed");
  assert.deepEqual(calls, ["action"]);
});

test("a long wait on a healthy node is not taken for a frozen one", async (t) => {
  const { url, hold } = await participant(t);
  let [probes, posts] = [0, 0];
  const spy = (address, init) => {
    if (!address.endsWith("/healthz")) {
      posts += init.method === "POST";
      return fetch(address, init);
    }
    if (++probes === 4) hold.open(); // By now a frozen node would have been left.
    return Response.json({ status: "ok" });
  };
  await new Tejime([coordinator.url, coordinator.url], { fetch: spy }).run(sagaOf(`${url}/held`));
  assert.equal(posts, 1);
});

test("a wait outlives a coordinator that is killed", async (t) => {
  const { url, calls, hold } = await participant(t);
  const running = client.run(sagaOf(`${url}/held`));
  await eventually(() => calls.length > 0);
  await coordinator.restart();
  hold.open();
  assert.equal((await running).status, "committed");
});

test("an open transaction commits the branches that were added, or cancels them", async (t) => {
  const { url, calls } = await participant(t);
  const branch = (name, more) => ({ name, confirm: url, cancel: url, payload: 7, ...more });
  await client.transact({ mode: "tcc", id: newId() }, async (open) => {
    assert.equal((await open.add(branch("called", { try: url }))).result, 7);
    const { headers } = await open.add(branch("mine"));
    await fetch(url, { method: "POST", headers });
    open.markPrepared("mine");
  });
  assert.deepEqual(calls.splice(0), ["try", "try", "confirm", "confirm"]);

  const abortedBy = async (work) => (await failure(client.transact({ mode: "tcc", id: newId() }, work), Aborted)).cause;
  assert.ok((await abortedBy((open) => open.add(branch("no", { try: `${url}/422` })))) instanceof BranchRefused);
  assert.equal((await abortedBy((open) => open.add(branch("never marked")))).code, "conflict");
  assert.deepEqual(calls, ["try", "cancel", "cancel"]);
});

test("a participant reports later, and an operator retries, resolves and aborts", async (t) => {
  const { url, calls } = await participant(t);
  const retry = { initial: "1h", max: "1h" };
  const stuck = async (saga) => {
    await client.start(saga);
    await eventually(async () => (await client.get(saga.id)).branches[0].next_retry_at);
    return saga.id;
  };

  const slow = await stuck(sagaOf(`${url}/202`, { async: true, retry }));
  await client.report(slow, "only", { operation: "action", outcome: "done", result: 7 });
  assert.equal((await client.wait(slow)).branches[0].result, 7);
  assert.equal((await failure(client.abort(slow), ApiError)).code, "conflict");

  const failing = await stuck(sagaOf(`${url}/500`, { retry }));
  await client.retry(failing);
  await eventually(() => calls.length === 3);
  await client.resolve(failing, "only", { operation: "action", outcome: "refused", reason: "checked", by: "ann" });
  await failure(client.wait(failing), Aborted);
  assert.ok((await client.history(failing)).events.some((event) => event.by === "ann"));

  const open = await client.begin({ mode: "2pc", id: newId() });
  assert.equal((await open.abort("not needed")).reason.code, "requested");
});

test("a list follows its pages", async (t) => {
  const { url } = await participant(t);
  const labels = { batch: `a+b &${newId()}` };
  const ids = [];
  for (const _ of [1, 2, 3]) ids.unshift((await client.run({ ...sagaOf(url), labels })).id);
  const listed = [];
  for await (const { id } of client.list({ labels, limit: 2, since: new Date(0) })) listed.push(id);
  assert.deepEqual(listed, ids);
  assert.ok((await client.horizon()).horizon <= (await client.time()).latest);
});

test("a token goes with each request, and a mistake in the set-up is named without its secret", async (t) => {
  const echo = await listen(t, (request, response) => response.end(JSON.stringify(request.headers)));
  assert.equal((await new Tejime(echo, { token: "secret" }).time()).authorization, "Bearer secret");
  assert.match((await failure(new Tejime(echo).get("a"), ApiError)).message, /check the coordinator's address/);
  for (const [address, options] of [
    [""],
    ["ftp://a"],
    ["http://ann:secret@a"],
    ["a?token=secret"],
    ["a", { token: "secret\n" }],
  ]) {
    assert.throws(
      () => new Tejime(address, options),
      (error) => error instanceof TypeError && !error.message.includes("secret"),
    );
  }
  for (const id of [undefined, "", "..", "x".repeat(129), "\ud800"]) await failure(client.get(id), TypeError);
  await assert.rejects(startCoordinator({ binary: "./no-such-program" }), /TEJIME_BINARY/);
  await assert.rejects(coordinatorWith({ args: ["--no-such-flag"] }), /no-such-flag/);
});
