# For a dark terminal. Blue and orange stand in for green and red.
# Each colour is given three times: for true colour, for 256 colours and for 16. "reset" leaves it to the terminal.
text:
  dim: ["#8b949e", "245", dark-gray]
  accent: ["#b8dcf5", "153", cyan]
  good: ["#56b4e9", "74", light-blue]
  warn: ["#f0e442", "227", light-yellow]
  bad: ["#ff9440", "208", light-magenta]
  key: ["#b8dcf5", "153", cyan]
  literal: ["#f0e442", "229", reset]
  masked: ["#dc9bc0", "175", magenta]
border: ["#444c56", "239", dark-gray]
# Plain text on the backgrounds below, which must be readable whatever the terminal's own colours are.
on-tint: ["#e6edf3", "255", reset]
selection: ["#363b44", "237", reset]
added: ["#0f2a47", "17", reset]
added-word: ["#1a5694", "25", reset]
removed: ["#40260c", "58", reset]
removed-word: ["#8c4d0f", "130", reset]
