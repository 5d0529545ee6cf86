import { once } from 'node:events';
import { Agent, createServer, request } from 'node:https';
import { buffer } from 'node:stream/consumers';

/** What the guard writes just to exist, as opposed to the steps of an action. */
const HOUSEKEEPING =
  /dryRun|selfsubject|webhookconfigurations|\/events|kube-interlock-(leader|state|identity|audit)|kube-interlock\/(configmaps|secrets)/;

/** With an answer, because a guard whose connection breaks goes round the tap, to the API servers' own addresses. */
const fail = (response) => () => {
  if (!response.headersSent) response.writeHead(502).end();
  else if (!response.writableEnded) response.destroy();
};

/** A proxy between the guard and the lab's API servers, for faults on that path. The guard's token passes through. */
export class Tap {
  /** Called once an action's write has succeeded, before the guard hears of it. */
  onWrite;
  /** How many watches the API server has ended with 410 Gone. */
  expiredWatches = 0;
  #watches = new Set();
  #parked;

  static async start(lab) {
    const address = lab.site.address();
    const tap = new Tap();
    const agent = new Agent({ keepAlive: true, ca: lab.site.ca.cert });
    const server = createServer(
      await lab.site.ca.issue({ commonName: 'tap', names: [address] }),
      (incoming, response) => tap.#forward(lab.site.server, agent, incoming, response).catch(fail(response)),
    );
    server.keepAliveTimeout = 0;
    await once(server.listen(6443, address), 'listening');
    lab.site.onStop(() => server.close().closeAllConnections());
    return Object.assign(tap, { url: `https://${address}:6443` });
  }

  /** The matching watches that are open now stay open, and never say anything again. Returns how many there are. */
  silenceWatches(pattern = /./) {
    const matching = [...this.#watches].filter(({ url }) => pattern.test(url));
    for (const { answer, response } of matching) answer.unpipe(response);
    return matching.length;
  }

  /** Ends every watch cleanly, and keeps the next ones waiting until the returned function is called. */
  parkWatches() {
    let release;
    this.#parked = new Promise((resolve) => (release = resolve));
    for (const { answer, response } of this.#watches) {
      answer.unpipe(response);
      response.end();
    }
    return release;
  }

  async #forward(upstream, agent, incoming, response) {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming);
    const watching = url.includes('watch=true');
    if (watching) await this.#parked;
    const call = request(upstream + url, { method, agent, headers: { ...headers, host: new URL(upstream).host } });
    call.on('error', fail(response));
    // A write may succeed although its guard has been killed meanwhile, so its answer is waited for.
    if (method === 'GET')
      response.on('close', () => (response.writableFinished && !watching ? undefined : call.destroy()));
    const [answer] = await once(call.end(body), 'response');
    answer.on('error', () => response.destroy());
    if (
      method !== 'GET' &&
      answer.statusCode < 300 &&
      !HOUSEKEEPING.test(`${url} ${url.endsWith('leases') ? body : ''}`)
    ) {
      await this.onWrite?.({ method, url, body: body.toString() });
    }
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.pipe(response);
    if (!watching) return;
    const watch = { url, answer, response };
    this.#watches.add(watch);
    response.on('close', () => this.#watches.delete(watch));
    answer.on('data', (chunk) => (this.expiredWatches += Number(chunk.includes('"code":410'))));
  }
}

/**
 * Kills the guard just after each distinct write of an action, and starts it again, so that one run of the action is
 * interrupted at every step. Writes before the first that matches `from` are spared. `stop` resolves with the steps.
 */
export function crashAtEveryStep(tap, guard, { from = /./ } = {}) {
  const steps = new Set();
  let restarted = Promise.resolve();
  tap.onWrite = async ({ method, url, body }) => {
    // Times and versions differ between two attempts at one step.
    const step = `${method} ${url} ${body.replace(/\d+/g, '')}`;
    if (steps.has(step)) return;
    if (steps.size === 0 && !from.test(step)) return;
    steps.add(step);
    restarted = restarted.then(async () => {
      await guard.kill();
      for (const replica of guard.replicas) replica.start();
    });
    await restarted;
  };
  return {
    steps,
    async stop() {
      tap.onWrite = undefined;
      await restarted;
      await guard.untilReady();
      return [...steps];
    },
  };
}
