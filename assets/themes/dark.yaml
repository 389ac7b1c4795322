# Each colour is given three times: for true colour, for 256 colours and for 16. "reset" leaves it to the terminal.
text:
  dim: ["#8b949e", "245", dark-gray]
  accent: ["#6cb6ff", "75", cyan]
  good: ["#6bc46d", "77", green]
  warn: ["#e0b341", "179", yellow]
  bad: ["#f47067", "203", light-red]
  key: ["#8ddbd3", "116", cyan]
  literal: ["#f0a875", "216", reset]
  masked: ["#c79bf2", "141", magenta]
border: ["#444c56", "239", dark-gray]
# Plain text on the backgrounds below, which must be readable whatever the terminal's own colours are.
on-tint: ["#e6edf3", "255", reset]
selection: ["#2b3a52", "237", reset]
added: ["#13301f", "22", reset]
added-word: ["#21683a", "28", reset]
removed: ["#3d1a1e", "52", reset]
removed-word: ["#8a2b30", "124", reset]
