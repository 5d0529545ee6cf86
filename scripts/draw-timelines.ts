// Usage: npm run -s measure:patching | tsx scripts/draw-timelines.ts > docs/timelines.svg
// Draws the README's picture: the timelines of two receipts, one above the other.
import { readFileSync } from 'node:fs';
import { timelineOf } from '../src/cli/watch/page.ts';
import type { Receipt } from '../src/features/maintenance/watch/receipt.ts';

const [WIDTH, TITLE] = [960, 34];
const TITLES = { unguarded: 'Plain kubectl drain, with no guard', guarded: 'The same job with kube-interlock' };
const receipts = JSON.parse(readFileSync(0, 'utf8')) as Record<keyof typeof TITLES, Receipt>;

let top = 0;
const parts = (['unguarded', 'guarded'] as const).map((run) => {
  const { source } = timelineOf(receipts[run]);
  const height = Number(/viewBox="0 0 \d+ (\d+)"/.exec(source)?.[1]);
  const title = `<text x="4" y="${top + 26}" font-family="system-ui, sans-serif" font-size="16" font-weight="bold">${TITLES[run]}</text>`;
  const placed = source.replace('<svg ', `<svg y="${top + TITLE}" width="${WIDTH}" height="${height}" `);
  top += TITLE + height;
  return `${title}\n${placed}`;
});
console.log(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${top}">
<rect width="${WIDTH}" height="${top}" fill="white"/>
${parts.join('\n')}
</svg>`);
