import type { LoadResult } from '../../load.ts';

export const PORTS = { http: 8080, https: 8443, udp: 5353, client: 7000 };

/** How long a server takes over each answer, so that some are always under way. */
export const ANSWER_MS = 50;

/** The same for `/slow`. */
export const SLOW_ANSWER_MS = 3000;

export type ClientKind = 'new' | 'slow' | 'keep-alive' | 'udp';

export interface Stream {
  /** A connection for each request, quick or slow, a busy pool of them, or a UDP socket for each. */
  kind: ClientKind;
  address: string;
  port: number;
  /** Requests a second. */
  rate: number;
}

/** Reads and writes of ConfigMaps at an API server's address. */
export interface ApiStream extends Omit<Stream, 'kind'> {
  kind: 'api';
  /** Keeps its connections, and retries what client-go does. Otherwise each request has a new one, and one try. */
  likeClientGo?: boolean;
  tls: { ca: string; cert: string; key: string };
}

/** The label on what an ApiStream writes, in the namespace `default`. */
export const WRITTEN = 'written-by-client';

export interface StreamResult extends LoadResult {
  /** By the clock that every host shares. A failure's `atMs` counts from it. */
  startedAt: number;
  /** The names of the writes that the API acknowledged. */
  acknowledged?: string[];
}
