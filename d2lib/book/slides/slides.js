const sections = [...document.querySelectorAll("section")];

// A slide that holds too much gets smaller type. Below half the size it scrolls instead.
function fit(section) {
  const slide = section.firstElementChild;
  for (let size = 100; size >= 50; size -= 5) {
    slide.style.fontSize = `${size}%`;
    if (section.scrollHeight <= section.clientHeight) break;
  }
}

const current = () => Math.round(scrollY / innerHeight);

// The notes have a window of their own, which stays on the speaker's screen.
let speaker;
function showNotes() {
  if (speaker && !speaker.closed) speaker.document.body.innerHTML = sections[current()].lastElementChild.innerHTML;
}
function openNotes() {
  speaker = open("", "notes", "width=700,height=800");
  speaker.document.head.replaceChildren(...[...document.querySelectorAll("head style")].map((style) => style.cloneNode(true)));
  speaker.document.title = "Notes";
  speaker.document.body.className = "notes";
  speaker.onkeydown = turn;
  showNotes();
}

const STEPS = {ArrowRight: 1, ArrowDown: 1, PageDown: 1, " ": 1, ArrowLeft: -1, ArrowUp: -1, PageUp: -1};
function turn(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "n") openNotes();
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  sections[current() + STEPS[event.key]]?.scrollIntoView();
}
addEventListener("keydown", turn);
addEventListener("scroll", showNotes);
addEventListener("toggle", (event) => fit(event.target.closest("section")), true);
addEventListener("load", () => sections.forEach(fit));
addEventListener("resize", () => sections.forEach(fit));

window.MathJax = {
  tex: {inlineMath: [["$", "$"]]},
  options: {enableMenu: false}, // its entries would load more files
  startup: {pageReady: () => MathJax.startup.defaultPageReady().then(() => sections.forEach(fit))},
};
