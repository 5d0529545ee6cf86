// Usage: npm sbom --sbom-format cyclonedx | node scripts/release/sbom.js METAFILE
// npm lists the build tools too. This keeps the packages that are in the executable, and adds its Node.js.
import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { bundledPackages } from '../notices.js';

const { components, dependencies, ...bom } = await json(process.stdin);
const metafile = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const bundled = new Set(bundledPackages(metafile).map(({ name, version }) => `${name}@${version}`));

const libraries = [...bundled].sort().map((reference) => {
  const component = components.find((one) => one['bom-ref'] === reference);
  if (!component) throw new Error(`${reference} is in the bundle but not in package-lock.json. Run: npm ci`);
  if (component.properties.some(({ name }) => name === 'cdx:npm:package:development')) {
    throw new Error(
      `${reference} is in the bundle, so it belongs in "dependencies", where npm audit --omit=dev looks.`,
    );
  }
  return { ...component, scope: 'required' };
});
const { node: version } = process.versions;
const runtime = {
  'bom-ref': `node@${version}`,
  type: 'platform',
  name: 'node',
  version,
  cpe: `cpe:2.3:a:nodejs:node.js:${version}:*:*:*:*:*:*:*`,
  licenses: [{ license: { id: 'MIT' } }],
};
const contents = [runtime, ...libraries];
const root = { ref: bom.metadata.component['bom-ref'], dependsOn: contents.map((one) => one['bom-ref']) };
console.log(JSON.stringify({ ...bom, components: contents, dependencies: [root] }, undefined, 2));
