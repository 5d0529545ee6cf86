/** The API server's refusal of a request. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    /** From its Retry-After header. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A slow, busy or absent API server, as opposed to a refusal that will be given again, or a bug. */
export function isTransient(error: unknown): boolean {
  return error instanceof ApiError ? error.status === 429 || error.status >= 500 : !(error instanceof TypeError);
}

/** For `.catch()`: these refusals become `undefined`, and any other failure stays one. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  };
}

export function refusal(status: number, body: string, retryAfter?: string): ApiError {
  const retryAfterMs = retryAfter && /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : undefined;
  try {
    const { message } = JSON.parse(body) as { message?: unknown };
    if (typeof message === 'string') return new ApiError(status, message, retryAfterMs);
  } catch {
    // A proxy or a health endpoint answers in plain text.
  }
  return new ApiError(status, `HTTP ${status} ${body.trim().slice(0, 200)}`.trim(), retryAfterMs);
}
