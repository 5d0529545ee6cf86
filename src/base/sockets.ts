import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { causeOf, InputError } from './errors.ts';
import { joinHostPort } from './urls.ts';

export interface Socket {
  /** The flag that named it, for errors. */
  flag: string;
  /** Unset: every interface. */
  host: string | undefined;
  port: number;
}

/** `HOST:PORT`, `[IPV6]:PORT` or `:PORT`. */
export function parseSocket(flag: string, text: string): Socket {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([^:[\]\s]*)):(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    throw new InputError(`${flag}: expected HOST:PORT or :PORT, not ${JSON.stringify(text)}`);
  }
  return { flag, host: bracketed ?? (plain || undefined), port: Number(port) };
}

/** Resolves with the address that was bound. */
export async function listen(server: Server, { flag, host, port }: Socket): Promise<string> {
  try {
    await once(server.listen({ host, port }), 'listening');
  } catch (error) {
    throw new InputError(`${flag}: ${causeOf(error)}`);
  }
  const bound = server.address() as AddressInfo;
  return joinHostPort(bound.address, bound.port);
}
