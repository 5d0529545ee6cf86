// What a probe's pod runs. It needs no API: its arguments say what to ask, and its log is the result.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { causeOf } from '../../../../base/errors.ts';
import { stopSignal } from '../../../../base/signals.ts';
import { joinHostPort } from '../../../../base/urls.ts';
import { sleep, within } from '../../../../base/waiting.ts';
import { TIMEOUT_MS } from '../receipt.ts';

export interface Destination {
  address: string;
  port: number;
  /** HTTP's request that asks for nothing, a TLS handshake, or a connection on which nothing is sent. */
  protocol: 'http' | 'tls' | 'tcp';
}

export interface ProbeTask {
  everyMs: number;
  destinations: Destination[];
}

/** One line of the log: a request to every destination. The times are by the Node's clock. */
export interface Round {
  /** A container that starts again, as after a reboot, begins a new run. */
  run: string;
  number: number;
  sentAt: number;
  printedAt: number;
  /** By the destination's index. */
  failures: Record<string, string>;
}

export async function runProbe([task = '']: string[]): Promise<void> {
  await probeUntil(stopSignal(), JSON.parse(task) as ProbeTask, (round) => console.log(JSON.stringify(round)));
}

export async function probeUntil(stop: AbortSignal, task: ProbeTask, print: (round: Round) => void): Promise<void> {
  const run = randomUUID().slice(0, 8);
  let printed: Promise<void> = Promise.resolve();
  for (let number = 0; !stop.aborted; number++) {
    const sentAt = Date.now();
    // A round does not wait for the one before it, but its line does.
    printed = Promise.all([failuresAmong(task.destinations), printed]).then(([failures]) =>
      print({ run, number, sentAt, printedAt: Date.now(), failures }),
    );
    await sleep(task.everyMs, stop);
  }
  await printed;
}

async function failuresAmong(destinations: Destination[]): Promise<Round['failures']> {
  const failures: Round['failures'] = {};
  const note = async (destination: Destination, index: number): Promise<void> => {
    await within(TIMEOUT_MS, undefined, (signal) =>
      ask(destination, signal).catch((error: unknown) => {
        failures[index] = causeOf(signal.aborted ? signal.reason : error);
      }),
    );
  };
  await Promise.all(destinations.map(note));
  return failures;
}

async function ask({ address: host, port, protocol }: Destination, signal: AbortSignal): Promise<void> {
  // Nothing is sent over TLS, so it does not matter who answers.
  const socket = protocol === 'tls' ? tls.connect({ host, port, rejectUnauthorized: false }) : net.connect(port, host);
  socket.on('error', () => undefined);
  try {
    await once(socket, protocol === 'tls' ? 'secureConnect' : 'connect', { signal });
    if (protocol !== 'http') return;
    const headers = `Host: ${joinHostPort(host, port)}\r\nUser-Agent: kube-interlock\r\nConnection: close`;
    socket.write(`OPTIONS * HTTP/1.1\r\n${headers}\r\n\r\n`);
    await once(socket, 'readable', { signal });
    if (socket.read() === null) throw new Error('the connection was closed without an answer');
  } finally {
    // Closing with data unread would reset the connection, which servers log as an error.
    socket.resume().end();
    setTimeout(() => socket.destroy(), TIMEOUT_MS).unref();
  }
}
