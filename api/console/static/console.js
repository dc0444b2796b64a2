// Conveniences only: apart from the one-time link, every page works without this.
"use strict";

const signIn = document.getElementById("sign-in");

function redeemLink() {
  if (!signIn || !/^#[\w-]{43}$/.test(location.hash)) return;
  signIn.elements.link.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  signIn.submit();
}

redeemLink();
addEventListener("hashchange", redeemLink);

addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.select();
  search.focus();
});

for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(new URL(button.dataset.copy, location.href).href);
    button.textContent = "Copied";
  });
}
