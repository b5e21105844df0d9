#pragma once

#include <string_view>

namespace shardplan::cli {

// The colours are Okabe and Ito's, which stay apart under colour blindness.
inline constexpr std::string_view kStyleSheet = R"css(
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --ink: #1b2230; --soft: #5d6779;
  --line: #e1e4ea; --track: #eef0f4; --bad: #c23b00 }
@media (prefers-color-scheme: dark) { :root { --page: #12151b; --card: #1b2029; --ink: #e7eaf0;
  --soft: #9aa4b5; --line: #303744; --track: #262c38; --bad: #ff8d5c } }
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0 auto; max-width: 1240px; padding: 28px 20px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, "Segoe UI", "Liberation Sans", sans-serif;
  font-variant-numeric: tabular-nums }
h1 { margin: 0 0 18px; font-size: 26px; overflow-wrap: anywhere }
h2 { margin: 0 0 10px; font-size: 17px }
.kind, .tile span, th { color: var(--soft); font-size: 12px; font-weight: 600 }
.kind { letter-spacing: .08em; text-transform: uppercase }
section, .tile { background: var(--card); border: 1px solid var(--line); border-radius: 10px }
section { margin-top: 14px; padding: 18px 20px }
.tiles { display: grid; gap: 14px; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)) }
.tile { padding: 14px 20px }
.tile b { display: block; font-size: 24px }
.note, .tile small, footer { color: var(--soft); font-size: 13px }
.note { margin: 10px 0 0 }
.bad { color: var(--bad); font-weight: 600 }
footer { margin-top: 16px; overflow-wrap: anywhere }
ul { margin: 0; padding-left: 18px; overflow-wrap: anywhere }
pre { margin: 8px 0; padding: 12px; border-radius: 6px; background: var(--track); font-size: 12px;
  white-space: pre-wrap; overflow-wrap: anywhere }
details { padding: 8px 0; border-top: 1px solid var(--line) }
summary { cursor: pointer; font-weight: 600 }
.scroll { overflow-x: auto }
table { width: 100%; border-collapse: collapse }
th, td { padding: 6px 14px 6px 0; text-align: left; white-space: nowrap }
td { border-top: 1px solid var(--line) }
th:last-child, td:last-child { padding-right: 0 }
.right { text-align: right }
.list { display: block; max-width: 480px; white-space: normal; overflow-wrap: break-word }
.figure td:has(.bar) { width: 50% }
.bar { position: relative; display: flex; min-width: 180px; height: 16px }
.bar i { position: relative; flex: none }
.bar u { position: absolute; height: 100%; background: var(--track);
  border-right: 2px solid var(--ink) }
.legend { display: flex; flex-wrap: wrap; gap: 4px 16px; margin-bottom: 8px; font-size: 12px }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 2px }
.blue { background: #0072b2 } .sky { background: #56b4e9 } .green { background: #009e73 }
.orange { background: #e69f00 } .pink { background: #cc79a7 } .grey { background: #8b93a1 }
[name=zoom] { margin: 0 4px 0 0; vertical-align: -2px }
.zoom { margin-right: 12px; font-size: 12px }
.timeline { display: flex; margin-top: 10px; font-size: 11px }
.timeline .scroll { flex: 1 }
.names { padding: 20px 10px 0 0; color: var(--soft); white-space: nowrap }
.names div, .lane { height: 22px; margin-bottom: 3px; line-height: 22px }
.lanes { overflow: hidden }
.lane, .axis { position: relative }
.lane { background: var(--track) }
.lane i { position: absolute; height: 100%; overflow: hidden; color: #fff; font-size: 0;
  font-style: normal; text-align: center; box-shadow: inset -.5px 0 var(--card);
  background-image: linear-gradient(to var(--from, left), #e69f00 var(--t, 0%), transparent 0) }
.early { --from: right }
.lane .sky { color: #10222e }
.lane .odd { filter: brightness(.72) }
.lane i:hover { filter: brightness(1.25) }
.axis { height: 20px; color: var(--soft) }
.axis span { position: absolute; padding-left: 4px; border-left: 1px solid var(--soft);
  white-space: nowrap }
#zoom4:checked ~ * .lanes { width: 400% }
#zoom16:checked ~ * .lanes { width: 1600% }
.lane .z1, #zoom4:checked ~ * .z4, #zoom16:checked ~ * :is(.z4, .z16) { font-size: 10px }
.axis :is(.z4, .z16) { font-size: 0; border-left-width: 0 }
@media (max-width: 700px) { .lanes { min-width: 900px } section { padding: 14px } }
)css";

}  // namespace shardplan::cli
