main:
  noun: kiosk
  titles: [Planning a space for $it, Self-service with $it, Opening $it to customers]
  intros:
    - $It lets customers (order and pay by themselves|scan their own shopping), which shortens the queue at busy times.
    - Adding $it to your shop? (A little planning saves moving it later|Read this before the fitters arrive).
    - $It shows the same products and prices as your tills, so there is no second menu to keep up.
  steps:
    - (Bolt|Fix) the stand to the floor, clear of any fire exit
    - (Connect|Plug in) power and a network cable
    - (Choose|Pick) which categories customers may browse
  tips:
    - Age-restricted items always call a member of staff over before payment.
    - Direct sunlight makes the display hard to read, so face it away from windows.
    - Leave enough room in front for a wheelchair to turn.
  link:
    label: Warranty
    say: [Repairs are covered by $other., Every unit is covered by $other at no extra cost.]
    bridge: the warranty that covers $it
  facts:
    - label: Screen size
      value: [13, 44, '# inches']
      say: [The screen size is $value from corner to corner., It has a touch screen (measuring|sized at) $value.]
      ask: What is the screen size of $it?
      reword: How big is the monitor on the $name?
    - label: Basket cleared after
      value: [41, 178, '# seconds']
      say: [An abandoned basket is cleared after $value., 'If a customer walks away, it clears the abandoned basket after $value.']
      ask: After how many seconds does $it clear an abandoned basket?
      reword: How long will the $name wait for a shopper who has wandered off?
    - label: Weight
      value: [21, 78, '# kg']
      say: ['It weighs $value, so do not lift it alone.', 'With its stand, it weighs $value.']
      ask: How much does $it weigh?
      reword: How heavy is the $name?
    - label: Languages
      value: [11, 39, '# languages']
      say: [Customers can choose from $value on the start page., Its menus are offered in $value.]
      ask: How many languages does $it offer?
      reword: How many translations can tourists pick between on the $name?
linked:
  noun: warranty
  titles: [Making a claim under $it, What $it covers, Repairs under $it]
  intros:
    - $It pays for parts and labour when hardware fails (in normal use|through no fault of yours).
    - Hardware stopped working? If it has $it, we will (repair or replace it|put it right).
    - Cover under $it begins on the day of delivery, and you do not have to register.
  steps:
    - (Find|Note) the serial number on the back of the unit
    - (Fill in|Complete) the form under Hardware > Claims
    - (Attach|Add) a photo or a short video of the fault
  tips:
    - Spills, theft and repairs by anyone else are not covered, so check your shop's own insurance.
    - Keep the original packaging if you can, as it is the safest way to send a unit back.
  facts:
    - label: Cover lasts
      value: [13, 59, '# months']
      say: [Cover lasts $value and passes to a new owner if you sell the shop., It lasts $value and cannot be extended.]
      ask: How many months does $it last?
      reword: For how long am I protected by $name?
    - label: Call-out fee
      value: [31, 129, '$#']
      say: [There is a call-out fee of $value if an engineer has to visit., A visit from an engineer carries a call-out fee of $value.]
      ask: What is the call-out fee under $it?
      reword: With $name, what am I charged for having a technician come over?
    - label: Workshop
      value: city
      say: [Units that cannot be fixed on site go to our workshop in $value., Bigger repairs are done at the workshop in $value.]
      ask: In which city is the workshop for $it?
      reword: Where does broken equipment get shipped if I have $name?
