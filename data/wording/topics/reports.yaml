main:
  noun: report
  titles: [Exporting $it, Reading $it, Scheduling and sharing $it]
  intros:
    - $It breaks your takings down by (product and hour|staff member and till|category and location).
    - (Bookkeepers|Accountants) often ask for $it, which lists sales, refunds and tax side by side.
    - Use $it to see (what sold and what sat on the shelf|how this season compares with the last).
  steps:
    - (Open|Go to) Insights and (choose|select) the report
    - (Set|Pick) the dates and locations
    - Select Export, then (save the spreadsheet|choose a file type)
  tips:
    - Totals follow your shop's time zone, so they can differ from your bank statement.
    - Sales made offline appear only after the till has reconnected.
    - If barcodes look garbled in your spreadsheet, import that column as text.
  link:
    label: Old copies filed in
    say: [Old copies are filed in $other., 'At the end of the year, we file your copies in $other.']
    bridge: the archive where $it is filed
  facts:
    - label: Rows per export
      value: [2100, 9700, '# rows']
      say: ['An export holds at most $value, so narrow the dates if you need more.', Exports stop at $value and warn you when they do.]
      ask: How many rows can an export of $it hold?
      reword: How many lines fit in one $name file?
    - label: Download link works for
      value: [13, 94, '# hours']
      say: [The download link that we email works for $value., Each download link stops working after $value.]
      ask: For how many hours does the download link for $it work?
      reword: How long until the URL you sent me for $name goes dead?
    - label: Recipients
      value: [11, 43, '# recipients']
      say: [A scheduled copy can go to as many as $value., You can add up to $value to its schedule.]
      ask: How many recipients can $it be scheduled for?
      reword: How many people may get $name in their inbox automatically?
    - label: Longest date range
      value: [13, 58, '# weeks']
      say: [The longest date range that you can pick is $value., Its date range cannot be longer than $value.]
      ask: What is the longest date range for $it?
      reword: How wide a period will $name cover at once?
linked:
  noun: archive
  titles: [Restoring a file from $it, How $it keeps old records, Finding records in $it]
  intros:
    - Records that you rarely open move to $it, which keeps your dashboard (quick|uncluttered).
    - Cannot find an old file? It may be in $it, from where the account owner can bring it back.
    - $It holds read-only copies of past records, (ready for a tax inspection|in case of an audit).
  steps:
    - (Open|Go to) Account > Old records
    - (Tick|Select) the files that you need
    - Choose Restore and (wait for our email|carry on working until we notify you)
  tips:
    - Archived files cannot be edited, even by us, so corrections go in a new entry.
    - Download everything that you need before you close your account, as access ends with it.
  facts:
    - label: Time to restore
      value: [11, 69, '# hours']
      say: [A restore takes $value (and cannot be hurried|whatever the size of the file)., Allow $value for a restore to finish.]
      ask: How many hours does a restore from $it take?
      reword: How long is the wait to get something out of $name?
    - label: Records retained for
      value: [37, 119, '# months']
      say: [Records are retained for $value and then deleted for good., It retains each record for $value.]
      ask: For how many months does $it retain records?
      reword: How old can a document get before $name destroys it?
    - label: Restore fee
      value: [11, 39, '$#']
      say: [A fee of $value for each restore is added to your next invoice., The restore fee is $value (a request|however many files you pick).]
      ask: What is the restore fee for $it?
      reword: What will I be charged for pulling something out of $name?
