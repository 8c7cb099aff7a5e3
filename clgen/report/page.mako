<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>clgen tuning report</title>
<style>
${style}</style>
</head>
<body>
<h1>clgen tuning report</h1>
% if not summaries:
<p class="card">There are no results yet. Run <code>clgen tune</code> to get some.</p>
% elif len(summaries) > 1:
<ul>
% for index, summary in enumerate(summaries):
<li><a href="#device-${index}">${summary.device.name}</a> <span class="quiet">driver ${summary.device.driver}</span></li>
% endfor
</ul>
% endif
% for index, summary in enumerate(summaries):
<section id="device-${index}">
<h2>${summary.device.name}</h2>
<p class="quiet">Driver ${summary.device.driver}</p>
<div class="tiles">
${tile(f"{summary.winner_count:,}", "problems tuned")}
% if summary.mean_gain:
${tile(numbers.ratio(summary.mean_gain), "gain, geometric mean")}
% endif
${tile(f"{summary.trial_count:,}", "trials")}
${tile(f"{summary.failure_counts.total():,}", "failed")}
% if summary.roofline:
${tile(numbers.rate(summary.roofline.flops_per_second, "FLOP/s"), "arithmetic peak")}
${tile(numbers.rate(summary.roofline.bytes_per_second, "B/s"), "memory bandwidth")}
% endif
</div>
${gains(summary)}
${roofline(summary)}
${searches(summary)}
${failures(summary)}
</section>
% endfor
</body>
</html>
<%def name="tile(value, meaning)"><div class="card"><b>${value}</b><span class="quiet small">${meaning}</span></div></%def>\
<%def name="title(problem, name)"><b>${problem.family}</b> ${name} <span class="quiet">${problem.dtype}</span></%def>\
<%! from clgen.kernels.space import spelled %>\
\
<%def name="gains(summary)">
<h3>Default against tuned</h3>
% if not summary.rows:
<p class="quiet">No problem has a winner yet.</p>
% else:
<p class="quiet">Device time of one call: grey with the default settings, blue when tuned. Open a row for its settings.
% if summary.winner_count > len(summary.rows):
These are the ${len(summary.rows)} slowest of ${f"{summary.winner_count:,}"} problems; <code>clgen show</code> lists all.
% endif
</p>
<div class="card">
<div class="row head quiet small"><span>Problem</span><span>Time</span><span class="number">Gain</span><span class="number">Of roofline</span></div>
% for row in summary.rows:
<div class="row">
<details><summary>${title(row.winner.problem, row.name)}</summary><code class="quiet small">${spelled(row.winner.settings)}</code></details>
<svg class="bars">
% for kind, y, time_us in (("plain", 3, row.winner.default_us), ("tuned", 17, row.winner.best_us)):
<% width = f"{max(time_us / max(row.winner.default_us, row.winner.best_us), 0.005):.1%}" %>\
<rect class="${kind}" y="${y}" width="${width}" height="10" rx="2"/><text x="${width}" dx="5" y="${y + 9}">${numbers.duration(time_us)}</text>
% endfor
</svg>
<b class="number ${'quiet' if row.gain < 1.005 else ''}">${numbers.ratio(row.gain)}</b>
<span class="number">${"–" if row.share is None else numbers.percent(row.share)}<br><span class="quiet small">${row.bound}</span></span>
</div>
% endfor
</div>
% endif
</%def>\
\
<%def name="roofline(summary)">
<h3>Roofline</h3>
% if summary.roofline is None:
<p class="quiet">This device's peaks have not been measured, so there is no roofline. ${missing_rooflines.get(summary.device, "")}</p>
% else:
<p class="quiet">The roof is the most that any kernel has reached: memory bandwidth on the slope, arithmetic on the flat.
A kernel's share counts the arithmetic peak of its own dtype.</p>
<div class="card">
<div class="legend small">
% for family in sorted({row.winner.problem.family for row in summary.rows}):
<span><span class="c${colours[family]}">●</span> ${family}</span>
% endfor
<span class="quiet">● tuned</span><span class="quiet">○ default</span>
</div>
<figure>
<figcaption>FLOP/s</figcaption>
${charts.roofline(summary.roofline, summary.rows, colours)}
<div class="quiet small centred">FLOP for each byte moved</div>
</figure>
</div>
% endif
</%def>\
\
<%def name="searches(summary)">
<h3>Searches</h3>
% if not summary.searches:
<p class="quiet">No problem has more than one timing yet.</p>
% else:
<p class="quiet">Each dot is a trial, the line is the best so far, and the dashes are the default.
Bars show the best speed found with each value of a knob; the other knobs vary too.
% if summary.search_count > len(summary.searches):
These are ${len(summary.searches)} of ${f"{summary.search_count:,}"} searches, the longest of each family.
% endif
</p>
% endif
% for search in summary.searches:
<div class="card">
<h4>${title(search.problem, search.name)}</h4>
<div class="panels">
<figure><figcaption>Search progress: time by trial</figcaption>
% if search.records:
${charts.progress(search)}
% else:
<p class="quiet small">No valid timing.</p>
% endif
</figure>
% for knob, best_times in search.effects.items():
<figure><figcaption>${knob}</figcaption>
% if len(best_times) > 1:
${charts.effect(knob, best_times)}
% elif best_times:
<p class="small">Only one value was tried: ${min(best_times)}.</p>
% else:
<p class="small">Not a knob of this kernel.</p>
% endif
</figure>
% endfor
</div>
</div>
% endfor
</%def>\
\
<%def name="failures(summary)">
<h3>Failures</h3>
% if not summary.failures:
<p class="quiet">No candidate failed.</p>
% else:
<p class="quiet">${", ".join(f"{status.replace('_', ' ')}: {count:,}" for status, count in summary.failure_counts.most_common()).capitalize()}.
Failed settings cannot win. Each entry shows its latest case.
% if summary.failure_kinds > len(summary.failures):
These are ${len(summary.failures)} of ${f"{summary.failure_kinds:,}"} entries, the gravest first.
% endif
</p>
% endif
% for tally in summary.failures:
<details class="card">
<summary><b class="bad">${f"{tally.count:,}"} × ${tally.latest.status.replace("_", " ")}</b> ${title(tally.problem, tally.problem.description)}</summary>
<code class="quiet small">${spelled(tally.latest.settings)}</code>
<pre>${tally.latest.message}</pre>
</details>
% endfor
</%def>\
