const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;

/** A resource quantity such as `250m` or `1.5Gi`, in cores or bytes. */
export function parseQuantity(text: string | undefined): number | undefined {
  const [, number, binary, decimal = ' '] = QUANTITY.exec(text ?? '') ?? [];
  if (number === undefined) return undefined;
  return Number(number) * (binary ? 1024 ** ' KMGTPE'.indexOf(binary) : 1000 ** ('num kMGTPE'.indexOf(decimal) - 3));
}
