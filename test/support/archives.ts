import { buffer } from 'node:stream/consumers';
import { crc32, deflateRawSync } from 'node:zlib';
import tar from 'tar-stream';

const bytesOf = (content) =>
  typeof content === 'string' || content instanceof Uint8Array
    ? Buffer.from(content)
    : Buffer.from(JSON.stringify(content));

/** Takes files as `folderOf` does, and what to lay over the header of each. */
export function tarOf(files, headers = {}) {
  const pack = tar.pack();
  for (const [name, content] of Object.entries(files)) {
    pack.entry({ name, mtime: new Date(1e12), ...headers[name] }, bytesOf(content));
  }
  pack.finalize();
  return buffer(pack);
}

/** Written by hand, so that a header can lie: `size`, `checksum` and `flags` replace each entry's true ones. */
export function zipOf(files, { size, checksum, flags = 0 } = {}) {
  const words = (...values) => Buffer.from(Uint16Array.from(values).buffer);
  const longs = (...values) => Buffer.from(Uint32Array.from(values).buffer);
  const [entries, index] = [[], []];
  let offset = 0;
  for (const [name, content] of Object.entries(files)) {
    const [path, plain] = [Buffer.from(name), bytesOf(content)];
    const packed = deflateRawSync(plain);
    const sizes = longs(checksum ?? crc32(plain), packed.length, size ?? plain.length);
    const header = Buffer.concat([words(20, flags, 8, 0, 33), sizes, words(path.length, 0)]);
    entries.push(Buffer.concat([longs(0x04034b50), header, path, packed]));
    index.push(Buffer.concat([longs(0x02014b50), words(20), header, words(0, 0, 0), longs(0, offset), path]));
    offset += entries.at(-1).length;
  }
  const directory = Buffer.concat(index);
  const end = [longs(0x06054b50), words(0, 0, index.length, index.length), longs(directory.length, offset), words(0)];
  return Buffer.concat([...entries, directory, ...end]);
}
