main:
  noun: plan
  titles: [What $it includes, Moving to $it, Limits and billing on $it]
  intros:
    - $It is (meant|designed) for (growing shops|seasonal traders|cafes and bakeries|shops that also sell online).
    - Thinking of switching to $it? (Read this first|Here is what you get), since limits differ from plan to plan.
    - Your subscription decides what your account can do, and this page describes $it.
  steps:
    - Sign in as the account owner
    - (Open|Go to) Account > Subscription
    - (Select|Choose) the plan and (review|check) the summary before you confirm
  tips:
    - Upgrades start at once, while downgrades wait for the end of the billing period.
    - (Your sales history stays|Past invoices stay) in place whenever you change plans.
    - Card processing fees are billed separately and appear on their own statement.
  link:
    label: Support team
    say: [Support for this plan comes from $other., 'Whenever you (open a ticket|ask for help), it goes to $other.']
    bridge: the team that supports $it
  facts:
    - label: Monthly price
      value: [31, 189, '$#']
      say: ['The plan costs $value a month, (before tax|billed in advance).', The monthly price is $value for each shop.]
      ask: What is the monthly price of $it?
      reword: How much will I be paying to stay on $name?
    - label: Staff accounts
      value: [11, 68, '# staff accounts']
      say: ['You can create up to $value, each with its own sign-in.', There is room for $value (in all|across your locations).]
      ask: How many staff accounts does $it allow?
      reword: How many employees may have a login if we buy $name?
    - label: Free trial
      value: [16, 59, '# days']
      say: [New customers get a free trial of $value., 'The free trial runs for $value, and we (email|remind) you before it ends.']
      ask: How many days does the free trial of $it last?
      reword: For how long may I test $name without paying?
    - label: Photo storage
      value: [21, 390, '# GB']
      say: [Product photos can take up $value of storage., The plan includes $value of storage for product photos.]
      ask: How much photo storage comes with $it?
      reword: How much disk space do my pictures get under $name?
linked:
  noun: support team
  titles: [Contacting $it, How $it handles your ticket, Getting help from $it]
  intros:
    - $It (answers|looks after) questions about tills, payouts and billing for the shops assigned to it.
    - If your account is assigned to $it, (this is the quickest way to get an answer|here is how to reach someone).
    - (When something goes wrong mid-shift|When the help pages are not enough), $it is there to sort it out.
  steps:
    - (Tap|Select) Help > New ticket
    - (Describe|Explain) what happened and attach a (screenshot|photo of the screen)
    - (Note|Keep) the ticket reference that we email to you
  tips:
    - We will never ask for your password or for a customer's card number.
    - Reply to your open ticket instead of starting another, which would send you to the back of the queue.
  facts:
    - label: First reply within
      value: [17, 94, '# minutes']
      say: [You will get a first reply within $value (during opening hours|on working days)., The team aims to send a first reply within $value.]
      ask: Within how many minutes does $it send a first reply?
      reword: How soon should I hear back after messaging $name?
    - label: Phone extension
      value: [2100, 8900, '#']
      say: ['(For urgent problems|If you cannot trade), phone us and dial extension $value.', The team's phone extension is $value.]
      ask: What is the phone extension of $it?
      reword: Which digits do I key in to speak with $name?
    - label: Team manager
      value: person
      say: ['Complaints go to the team manager, $value.', 'The manager, $value, (reads every complaint|reviews any ticket that you escalate).']
      ask: Who is the manager of $it?
      reword: Who is the boss at $name?
