// Every page works without this. It only saves reloading.
"use strict";

// The elements with these ids take their content from the page at that address.
async function refresh(address, ids, signal) {
  const answer = await fetch(address, { signal });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const parts = ids.map((id) => page.getElementById(id));
  if (parts.includes(null)) throw new Error("another page came");
  ids.forEach((id, at) => document.getElementById(id).replaceChildren(...parts[at].childNodes));
  return parts;
}

for (const link of document.querySelectorAll("a[data-fetch]")) {
  const text = link.textContent;
  link.textContent = "Looking in the mailboxes…";
  refresh(link.href, [link.dataset.fetch]).then(
    ([part]) => {
      if (!("gone" in part.dataset)) return;
      document.querySelectorAll("#verdicts button").forEach((each) => (each.disabled = true));
      document.getElementById("verdicts").before(document.querySelector("#copies p").cloneNode(true));
      document.getElementById("copies").closest("section").remove();
    },
    () => (link.textContent = text),
  );
}

// A sign-in link is used up by the next request. A person should not have to leave this page first.
if (document.body.dataset.settle) {
  const done = new AbortController();
  for (const kind of ["pointermove", "pointerdown", "keydown"]) {
    const settle = () => {
      done.abort();
      fetch(document.body.dataset.settle, { method: "HEAD" });
    };
    document.addEventListener(kind, settle, { signal: done.signal });
  }
}

const slider = document.querySelector("form.slider");
let waiting, asking;
slider?.addEventListener("input", () => {
  clearTimeout(waiting);
  asking?.abort();
  // Until the answer comes, the button would save the setting before this one.
  document.querySelectorAll("#outlook button").forEach((each) => (each.disabled = true));
  waiting = setTimeout(() => {
    const address = `?${new URLSearchParams(new FormData(slider))}`;
    asking = new AbortController();
    refresh(address, ["outlook", "changed"], asking.signal).then(
      () => history.replaceState(null, "", address),
      (error) => error.name === "AbortError" || slider.submit(),
    );
  }, 80);
});

// The way back leads to the search that found the message.
if (document.querySelector("form.filters")) sessionStorage.setItem("search", location.search);
for (const link of document.querySelectorAll("a[data-back]")) {
  link.search = sessionStorage.getItem("search") ?? "";
}

document.addEventListener("keydown", (event) => {
  const field = document.querySelector("[data-shortcut]");
  if (event.key === "/" && field && !event.target.closest("input, select")) {
    event.preventDefault();
    field.focus();
  }
});
