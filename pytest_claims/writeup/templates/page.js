// The page is whole without this. It adds the search, and opens what a link or a printer needs.
const all = (selector) => [...document.querySelectorAll(selector)];
const input = document.querySelector("search input");
const folded = (text) => text.normalize("NFKC").toLowerCase();
const results = all("[data-search]").map((element) => [element, folded(element.dataset.search)]);

function search() {
  const words = folded(input.value).split(/\s+/).filter(Boolean);
  const show = (element, shown) => element.classList.toggle("unmatched", !shown);
  const found = new Set();
  for (const [element, text] of results) {
    if (!show(element, words.every((word) => text.includes(word)))) {
      found.add(element.id).add(element.closest("section").id);
    }
  }
  for (const each of all("[data-of]")) show(each, found.has(each.dataset.of));
  for (const each of all("[data-holds]")) show(each, each.querySelector("[data-of]:not(.unmatched)"));
  const count = results.filter(([element]) => found.has(element.id)).length;
  document.querySelector("output").value = words.length ? `${count} of ${results.length}` : "";
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let each = target; each; each = each.parentElement) if (each.matches("details")) each.open = true;
  target?.scrollIntoView();
}

let closed = [];
addEventListener("beforeprint", () => (closed = all("details:not([open])")).forEach((each) => (each.open = true)));
addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)));
addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
input.addEventListener("input", search);
input.parentElement.hidden = false;
reveal(location.hash);
