import type { Features } from '../../engine/features.ts';
import { serve } from '../../server/serve.ts';
import type { ServeFlags } from '../../server/service.ts';

export async function run(_args: string[], flags: ServeFlags, features: Features): Promise<number> {
  await serve(flags, features);
  return 0;
}
