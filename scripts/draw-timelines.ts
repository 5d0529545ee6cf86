// Usage: tsx scripts/draw-timelines.ts TITLE PAGE.html [TITLE PAGE.html...] > docs/timelines.svg
// Draws the README's picture: the timelines of receipts' pages, one above the other.
import { readFileSync } from 'node:fs';
import escapeHtml from 'escape-html';

const [WIDTH, TITLE] = [960, 34];
const words = process.argv.slice(2);

let top = 0;
const parts: string[] = [];
while (words.length > 0) {
  const [title, page = ''] = words.splice(0, 2);
  const [timeline = ''] = /<svg .*<\/svg>/s.exec(readFileSync(page, 'utf8')) ?? [];
  const height = Number(/viewBox="0 0 \d+ (\d+)"/.exec(timeline)?.[1]);
  const font = 'font-family="system-ui, sans-serif" font-size="16" font-weight="bold"';
  parts.push(`<text x="4" y="${top + 26}" ${font}>${escapeHtml(title)}</text>`);
  parts.push(timeline.replace('<svg ', `<svg y="${top + TITLE}" width="${WIDTH}" height="${height}" `));
  top += TITLE + height;
}
console.log(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${top}">
<rect width="${WIDTH}" height="${top}" fill="white"/>
${parts.join('\n')}
</svg>`);
