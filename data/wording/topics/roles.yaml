main:
  noun: staff role
  titles: [Permissions of $it, Giving someone $it, What $it can and cannot do]
  intros:
    - Roles decide what each person may do at the till. $It suits (shift leaders|weekend staff|experienced cashiers).
    - (Give|Assign) $it to people who serve customers but should not see your bank details.
    - Seeing Ask a manager on the till? You may have reached one of the limits of $it.
  steps:
    - (Open|Go to) Team and (select|pick) the person
    - (Change|Set) their role and save
    - (Ask|Remind) them to sign out and back in
  tips:
    - Every override is recorded in the activity log, with the name of whoever approved it.
    - Do not let people share a sign-in, or you will not know who did what.
    - When someone leaves, deactivate them instead of deleting them, so that their sales stay on record.
  link:
    label: Required course
    say: [The role stays locked until the person has passed $other., It requires a pass in $other.]
    bridge: the course that $it requires
  facts:
    - label: Refund limit
      value: [55, 480, '$#']
      say: [People in this role can refund up to $value without approval., Any refund above the limit of $value needs a manager.]
      ask: What is the refund limit for $it?
      reword: How much money may an employee with $name rights hand back unaided?
    - label: Largest discount
      value: [11, 44, '# percent']
      say: [The largest discount that this role can give is $value., Holders of the role may discount an item by $value at most.]
      ask: What is the largest discount that $it can give?
      reword: How far may an employee with $name rights mark down a price?
    - label: Idle sign-out after
      value: [11, 58, '# minutes']
      say: [The till signs this role out after $value of idle time., Anyone in this role is signed out after being idle for $value.]
      ask: After how many idle minutes is $it signed out?
      reword: How long can a person with $name rights leave the screen untouched until it logs off?
    - label: Sales history visible
      value: [16, 96, '# days']
      say: [The role shows the last $value of sales history., Sales history is visible to this role for $value.]
      ask: How many days of sales history can $it see?
      reword: How far back may a person with $name rights browse old transactions?
linked:
  noun: course
  titles: [Taking $it, Passing $it, What to expect from $it]
  intros:
    - $It (teaches|walks new staff through) refunds, cashing up and spotting fraud, using a practice till.
    - Been asked to complete $it? It is a set of short videos followed by a quiz.
    - Staff can take $it on any phone or tablet, and their progress is saved as they go.
  steps:
    - (Open|Tap) Learn in the app menu
    - (Watch|Work through) the lessons in order
    - (Finish|Take) the quiz and download your certificate
  tips:
    - Practice sales never reach your real accounts, so feel free to make mistakes.
    - Anyone who fails the quiz can try again the next day, with different questions.
  facts:
    - label: Pass mark
      value: [61, 94, '# percent']
      say: [The pass mark for the quiz is $value., You need to reach the pass mark of $value to get a certificate.]
      ask: What is the pass mark for $it?
      reword: What score is good enough to get through $name?
    - label: Time to complete
      value: [26, 139, '# minutes']
      say: ['It takes $value to complete, (breaks aside|quiz included).', Set aside $value to complete it.]
      ask: How many minutes does it take to complete $it?
      reword: How much of my shift will studying $name use up?
    - label: Instructor
      value: person
      say: ['The instructor, $value, answers comments under each lesson.', Lessons are presented by our instructor $value.]
      ask: Who is the instructor of $it?
      reword: Who will be my tutor on $name?
