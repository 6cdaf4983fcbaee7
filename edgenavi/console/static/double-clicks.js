// Makes a double click one click. Its second half would land on whatever the first has put there.

const TAP_MS = 350;
const TAP_PIXELS = 20;

let [isTouch, last] = [false, null];

addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"), { capture: true });

addEventListener(
  "click",
  (event) => {
    if (!event.detail) return; // It comes from the keyboard.
    // Not every browser counts taps.
    const isSecondTap =
      isTouch &&
      last &&
      event.timeStamp - last.timeStamp < TAP_MS &&
      Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < TAP_PIXELS;
    last = event;
    if ((event.detail > 1 || isSecondTap) && event.target.closest("button:not([data-repeats]), canvas")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
