// Elements and wording. Strings only ever become text nodes, never HTML.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

const isoTime = (seconds) => new Date(seconds * 1000).toISOString();
const dateOf = (seconds) => isoTime(seconds).slice(0, 10);
const clockOf = (seconds) => isoTime(seconds).slice(11, 19);
const momentOf = (seconds) => `${dateOf(seconds)} ${clockOf(seconds)}`;
const figure = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;

function periodOf(since, until) {
  const sameDay = dateOf(since) === dateOf(until);
  return `${momentOf(since)} to ${sameDay ? clockOf(until) : momentOf(until)} UTC`;
}

function durationOf(seconds) {
  const whole = Math.round(seconds);
  const parts = [
    [Math.floor(whole / 86400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "m"],
    [whole % 60, "s"],
  ];
  const first = parts.findIndex(([count]) => count > 0);
  if (first < 0) return "0s";
  const shown = parts.slice(first, first + 2).filter(([count]) => count > 0);
  return shown.map((part) => part.join("")).join(" ");
}
