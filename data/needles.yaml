# See README.md. $who is an owner, $value the answer. No word that carries meaning is in both `fact` and `reword`.
owners:  # as the fact says it, as the paraphrase says it
  - [doctor, physician]
  - [lawyer, attorney]
  - [teacher, schoolmaster]
  - [pilot, aviator]
  - [writer, author]
  - [chef, cook]
  - [reporter, journalist]
  - [janitor, caretaker]
  - [postman, mail carrier]
  - [pharmacist, druggist]
  - [magician, conjurer]
  - [detective, investigator]
  - [barber, hairdresser]
  - [priest, clergyman]
  - [accountant, bookkeeper]
  - [salesman, vendor]
  - [singer, vocalist]
  - [jeweller, goldsmith]
  - [undertaker, mortician]
  - [astronaut, cosmonaut]
  - [referee, umpire]
  - [translator, interpreter]
  - [thief, burglar]
  - [student, pupil]
  - [soldier, infantryman]
  - [comedian, humorist]
  - [mechanic, repairman]
  - [innkeeper, hotelier]
  - [chauffeur, driver]
names: [Marta, Ivo, Priya, Tomas, Ingrid, Kofi, Yuki, Dario, Noor, Felix, Olga, Ravi, Lucia, Anders, Zofia, Emeka,
        Hana, Bruno, Leila, Oskar, Mina, Pablo, Greta, Samir, Nadia, Hugo, Amara, Viktor, Selma, Diego]
topics:  # each has its own sort of answer, so that the items in one haystack do not compete
  - fact: $who keeps a tame $value in the garden.
    ask: What tame creature does $who keep in the garden?
    reword: Which animal is the pet of $who?
    near: $who once photographed a wild $value in the garden.
    values: [armadillo, ferret, iguana, hedgehog, llama, raccoon, wombat, chinchilla, meerkat, gecko]
  - fact: $who painted the bicycle $value.
    ask: What colour did $who paint the bicycle?
    reword: What colour is the bike of $who?
    near: $who painted the fence behind the bicycle $value.
    values: [turquoise, magenta, beige, lavender, maroon, teal, mauve, cyan, khaki, lilac]
  - fact: $who practises the $value every evening.
    ask: What does $who practise every evening?
    reword: Which musical instrument does $who play?
    near: $who listens to a neighbour's $value every evening.
    values: [saxophone, cello, clarinet, banjo, oboe, trombone, ukulele, accordion, harmonica, bassoon]
  - fact: $who eats a $value for breakfast.
    ask: What does $who eat for breakfast?
    reword: Which fruit does $who have in the morning?
    near: $who refuses to eat a $value for breakfast.
    values: [papaya, mango, kiwi, guava, grapefruit, nectarine, tangerine, lychee, persimmon, banana]
  - fact: $who was born in $value.
    ask: Where was $who born?
    reword: Which city is the birthplace of $who?
    near: $who was married in $value.
    values: [Zagreb, Helsinki, Nairobi, Osaka, Krakow, Toronto, Lyon, Mumbai, Bogota, Oslo]
  - fact: $who speaks $value at home.
    ask: What does $who speak at home?
    reword: Which language does $who use with family?
    near: $who speaks $value at the office.
    values: [Swahili, Finnish, Korean, Tagalog, Urdu, Catalan, Estonian, Bengali, Czech, Tamil]
  - fact: $who won a trophy in $value.
    ask: What did $who win a trophy in?
    reword: At which sport was $who a champion?
    near: $who never won a trophy in $value.
    values: [badminton, volleyball, judo, hockey, rugby, basketball, karate, lacrosse, baseball, netball]
  - fact: $who wears a bracelet made of $value.
    ask: What is the bracelet that $who wears made of?
    reword: Which metal does $who have around the wrist?
    near: $who sold a bracelet made of $value.
    values: [titanium, platinum, aluminium, tungsten, nickel, cobalt, chromium, palladium, zinc, rhodium]
  - fact: $who grows $value on the balcony.
    ask: What does $who grow on the balcony?
    reword: Which flowers does $who cultivate?
    near: $who can see a neighbour's $value from the balcony.
    values: [tulips, orchids, dahlias, peonies, begonias, marigolds, daffodils, petunias, geraniums, pansies]
  - fact: $who spent the summer holiday in $value.
    ask: Where did $who spend the summer holiday?
    reword: Which country did $who visit on vacation?
    near: $who cancelled a summer holiday in $value.
    values: [Uruguay, Vietnam, Slovenia, Tanzania, Ecuador, Mongolia, Latvia, Ghana, Nepal, Tunisia]
  - fact: $who drives an old $value to work.
    ask: What does $who drive to work?
    reword: In which brand of car does $who commute?
    near: $who walks past an old $value on the way to work.
    values: [Volvo, Toyota, Renault, Subaru, Mazda, Peugeot, Skoda, Honda, Nissan, Audi]
  - fact: $who earned a degree in $value.
    ask: What did $who earn a degree in?
    reword: Which subject did $who study at university?
    near: $who turned down a degree in $value.
    values: [economics, linguistics, sociology, biochemistry, archaeology, psychology, genetics, robotics, ecology, anthropology]
  - fact: $who seasons the soup with $value.
    ask: What does $who season the soup with?
    reword: Which spice does $who add to broth?
    near: $who never seasons the soup with $value.
    values: [paprika, turmeric, cumin, cardamom, saffron, coriander, oregano, fenugreek, tarragon, sumac]
  - fact: $who drinks $value before bed.
    ask: What does $who drink before bed?
    reword: Which beverage does $who sip at night?
    near: $who drinks $value after getting out of bed.
    values: [cocoa, kefir, lemonade, espresso, kombucha, cappuccino, cola, buttermilk, eggnog, matcha]
  - fact: $who planted a $value beside the gate.
    ask: What did $who plant beside the gate?
    reword: Which tree stands at the entrance to the house of $who?
    near: $who cut down a $value far from the gate.
    values: [sycamore, magnolia, juniper, larch, sequoia, ginkgo, poplar, rowan, baobab, hornbeam]
  - fact: $who dances the $value at weddings.
    ask: What does $who dance at weddings?
    reword: Which ballroom style does $who perform when friends marry?
    near: $who sits out the $value at weddings.
    values: [tango, samba, foxtrot, rumba, polka, mambo, quickstep, merengue, bolero, mazurka]
  - fact: $who inherited a large $value from an aunt.
    ask: What did $who inherit from an aunt?
    reword: Which gemstone did a relative leave to $who?
    near: $who bought a large $value for an aunt.
    values: [opal, topaz, garnet, amethyst, sapphire, aquamarine, peridot, tourmaline, onyx, zircon]
  - fact: $who plays $value on Sundays.
    ask: What does $who play on Sundays?
    reword: Which board game does $who enjoy at the weekend?
    near: $who plays $value on Wednesdays.
    values: [Scrabble, Monopoly, mahjong, Ludo, checkers, Cluedo, shogi, mancala, Catan, Reversi]
  - fact: $who is allergic to $value.
    ask: What is $who allergic to?
    reword: Which nuts make $who ill?
    near: $who has a cousin who is allergic to $value.
    values: [cashews, pecans, pistachios, hazelnuts, peanuts, macadamias, almonds, walnuts, chestnuts, filberts]
  - fact: $who locks the shed with the code $value.
    ask: What code does $who lock the shed with?
    reword: Which number opens the hut of $who?
    near: $who locks the cellar with the code $value.
    values: ["5821", "7304", "9146", "2697", "4038", "6475", "3952", "8260", "7719", "2583"]
  - fact: $who puts $value in every sandwich.
    ask: What does $who put in every sandwich?
    reword: Which cheese does $who like between slices of bread?
    near: $who picks the $value out of every sandwich.
    values: [Gouda, cheddar, brie, mozzarella, feta, Camembert, Edam, ricotta, provolone, Gorgonzola]
  - fact: $who stitched a jacket out of $value.
    ask: What did $who stitch a jacket out of?
    reword: From which fabric did $who sew a coat?
    near: $who borrowed a jacket made out of $value.
    values: [denim, corduroy, tweed, nylon, polyester, suede, cashmere, rayon, chiffon, mohair]
  - fact: $who feeds a $value on the roof.
    ask: What does $who feed on the roof?
    reword: To which bird does $who give food on top of the house?
    near: $who chased a $value off the roof.
    values: [toucan, cockatoo, magpie, starling, parakeet, kestrel, macaw, jackdaw, woodpecker, kookaburra]
  - fact: $who ferments $value in clay jars.
    ask: What does $who ferment in clay jars?
    reword: Which vegetable does $who pickle?
    near: $who stores raw $value behind the clay jars.
    values: [cauliflower, beetroot, okra, zucchini, broccoli, kohlrabi, celery, kale, eggplant, rutabaga]
