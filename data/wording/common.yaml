# Wording that every topic shares. data/README.md describes the notation.
layouts:
  - "$intro $prose\n\n$steps\n\n$tip $closing"
  - "$intro\n\n(Good to know|Before you start|Key points|What to expect):\n$bullets\n\n$tip $closing"
  - "$intro $tip\n\n$numbered\n\n$prose"
  - "$intro\n\n(At a glance|Summary|Quick reference|Details)\n$table\n\n$steps $tip\n\n$closing"
  - "$intro\n\n$steps\n\n$prose\n\n(Tip|Note|Important): $tip"
  - "$intro $prose\n\n(What to do|Step by step|How to do it)\n$numbered\n\n$closing"
  - "$intro\n\n$numbered\n\n(Keep in mind|Also worth knowing|The small print):\n$bullets\n\n$closing"
closings:
  - (Still stuck|Need a hand|Something not right)? (Start a chat|Send us a message) from the Help menu.
  - If your screen looks different, update the Tillwren app and (try again|sign in again).
  - (Other shop owners|Other sellers) share their own advice in the Tillwren community forum.
  - We (revise|update) this page whenever something changes, so (bookmark it|check back) rather than printing it.
  - When you write to us about this, (include|mention) your shop name so that we can find your account.
  - Did this (answer your question|help)? Tell us with the buttons below.
  - You can (share this page with|forward this page to) your staff, who can read it without signing in.
  - (Not what you were looking for|Looking for something else)? Try the search box at the top of the help centre.
# Each article's subject gets a name of its own, made of one start and one ending.
name_starts: >
  Alder Amber Apple Arden Ash Aspen Badger Barley Bay Beech Bell Birch Black Bram Briar Bright Broad Cedar Chalk Cherry
  Clay Clover Cold Copper Coral Crane Crow Dawn Deer Dove Dun Eagle East Elder Elm Ember Fair Falcon Fern Finch Flint
  Fox Frost Glen Gold Gray Green Hart Hawk Hazel Heron High Holly Honey Iron Ivy Kings Lark Laurel Lily Linden Long
  Maple Marl Mill Mist Moon Moss North Oak Olive Otter Pearl Pine Plum Quill Rain Raven Red Reed Robin Rose Rowan Rush
  Sage Sand Silver Snow Star Swan Thistle Wheat Willow Winter Wolf
name_endings: >
  bank barrow beck bend berry bourne bridge brook burn bury bush by castle cliff combe cote court cove crag creek crest
  croft cross dale dell den down drift fell field fold ford forge gate glade grove hall ham haven heath hill hollow holm
  holt hurst isle keep knoll lake land lane leaf leigh light lock marsh mead mere mont moor nest nook park path peak
  point pool port reach ridge rock shade shaw shire shore side spring stead stone stream thorn thorpe ton vale view
  water well wick wood worth
cities: >
  Tallinn Porto Ghent Leipzig Brno Tampere Aarhus Bilbao Graz Utrecht Bergen Nantes Turin Cork Dundee Kaunas Basel
  Varna Ljubljana Zagreb Halifax Winnipeg Tucson Omaha Boise Hobart Dunedin Sapporo Busan Penang Pune Durban Accra
  Kigali Recife Rosario Cusco Monterrey Izmir Tbilisi
first_names: >
  Imara Tobias Priya Anselm Noor Dmitri Keiko Rafael Sunniva Kwame Leila Matteo Ingrid Farid Odile Hamish Zofia Emeka
  Marisol Joaquin Thandi Casper Yasmin Lorcan Mirela Tariq Greta Osvaldo Anika Bastian
last_names: >
  Voss Okafor Lindqvist Marchetti Haddad Novak Tanaka Oyelaran Duarte Kowalski Brandt Achebe Moreau Petrov Castellan
  Nakamura Ferreira Sandoval Eriksen Rahman Kaplan Varga Mensah Dubois Iyer Galloway Romero Adeyemi Halloran Soto
