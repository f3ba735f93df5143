// When a drawing removes what had the focus, it goes to the nearest heading that is left.

const LANDMARKS = "h2, h3, summary, p[role=status]:not(:empty)";

export function keepingFocus(draw) {
  const lineage = [];
  for (let node = document.activeElement; node; node = node.parentElement) lineage.push(node);
  draw();
  if (lineage[0]?.isConnected ?? true) return;
  queueMicrotask(() => {
    if (document.activeElement !== document.body) return; // What has arrived has taken it.
    const near = lineage.filter((node) => node.isConnected).flatMap((node) => [...node.querySelectorAll(LANDMARKS)]);
    const landmark = near.find((node) => node.getClientRects().length);
    if (landmark && !landmark.matches("summary")) landmark.tabIndex = -1;
    landmark?.focus({ preventScroll: true });
  });
}
