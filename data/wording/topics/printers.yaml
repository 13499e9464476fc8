main:
  noun: receipt printer
  titles: [Troubleshooting $it, When $it will not print, Clearing a jam in $it]
  intros:
    - Blank, faint or missing receipts from $it (usually have a simple cause|can nearly always be fixed on the spot).
    - Is $it (blinking and refusing to print|chewing up receipts)? Try this before you call us.
    - Most faults in $it come down to dust or badly loaded paper.
  steps:
    - (Switch|Turn) the printer off and lift the lid
    - (Pull out|Remove) any torn paper, without using anything sharp
    - Close the lid firmly and print a test (page|receipt)
  tips:
    - The print head gets hot, so let it cool before you touch it.
    - You can (email|text) receipts to customers while the printer is out of action.
    - A cash drawer that is wired to the printer stays shut until the fault clears.
  link:
    label: Paper
    say: ['It takes only $other, and other paper tends to jam.', Make sure that the printer is loaded with $other.]
    bridge: the paper roll that $it takes
  facts:
    - label: Print speed
      value: [110, 340, '# mm per second']
      say: [Its normal print speed is $value., A healthy unit has a print speed of $value.]
      ask: What is the print speed of $it?
      reword: How fast should my $name be going?
    - label: Factory reset, hold Feed for
      value: [11, 38, '# seconds']
      say: ['For a factory reset, hold the Feed button for $value.', 'As a last resort, holding Feed for $value does a factory reset.']
      ask: For how many seconds do I hold Feed to reset $it?
      reword: How long must I keep pressing to wipe the settings on my $name?
    - label: Cutter fault code
      value: code
      say: [Fault code $value means that the cutter is stuck., A stuck cutter shows on the till as fault code $value.]
      ask: Which fault code does $it show for a stuck cutter?
      reword: What error appears when the blade in my $name seizes up?
    - label: Clean the head every
      value: [16, 89, '# days']
      say: [Clean the print head every $value with an alcohol wipe., 'To prevent streaks, the head needs cleaning every $value.']
      ask: How often should I clean the head of $it?
      reword: How frequently does the inside of my $name want swabbing?
linked:
  noun: paper roll
  titles: [Ordering $it, Sizes and storage for $it, Stocking up on $it]
  intros:
    - $It is thermal paper, so your printer needs no ink or ribbon to use it.
    - Running low on $it? (You can reorder without leaving the till|We ship it from our own supplies shop).
    - A coloured stripe near the end of $it warns you that it is (time for a new one|about to run out).
  steps:
    - (Open|Go to) Shop > Supplies
    - (Choose|Set) how many boxes you want
    - (Confirm|Check) the delivery address and place the order
  tips:
    - Store spare rolls somewhere cool and dark, because heat and sunlight turn the paper grey.
    - Only the shiny side takes print, so a blank receipt often means that the roll is upside down.
  facts:
    - label: Length
      value: [21, 94, '# metres']
      say: [Each roll has a length of $value (and a plastic-free core|when new)., The length of one roll is $value.]
      ask: What is the length of $it?
      reword: If I unwound a whole $name, how far would it stretch?
    - label: Box size
      value: [16, 68, '# rolls']
      say: ['A box holds $value, and we do not split boxes.', It is sold in boxes of $value.]
      ask: How many rolls are in a box of $it?
      reword: What quantity of $name comes in one carton?
    - label: Part number
      value: code
      say: [Search for part number $value to be sure of getting the right one., Its part number is $value (if you order by phone|in every country).]
      ask: What is the part number of $it?
      reword: Which catalogue reference should I quote when buying $name?
