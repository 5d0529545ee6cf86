// Builds dist/. Each command is a chunk of its own, so `--help` never pays for the Kubernetes client.
import { chmod, rm, writeFile } from 'node:fs/promises';
import { bundle } from './bundle.js';
import { thirdPartyNotices } from './notices.js';

await rm('dist', { recursive: true, force: true });
const metafile = await bundle({
  outdir: 'dist',
  splitting: true,
  format: 'esm',
  // The bundled CommonJS libraries require Node's own modules.
  banner: {
    js: "import { createRequire as __require_from } from 'node:module';const require = __require_from(import.meta.url);",
  },
});
await writeFile('dist/THIRD-PARTY-NOTICES.txt', thirdPartyNotices(metafile));
await chmod('dist/interlock.js', 0o755);
