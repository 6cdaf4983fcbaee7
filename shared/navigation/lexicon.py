"""English words that get a token of their own; all others are hashed. Words in one entry share a token.

The order fixes token ids and caption columns, so it is part of every stored model and must never change.
"""


def _entries(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(entry.split("/")) for entry in text.split())


# What can be both seen and named in a building.
LANDMARKS = _entries("""
    bedroom bathroom/restroom/washroom/bath kitchen/kitchenette
    living/livingroom/lounge/sitting/seating/family
    dining/dinning/dinner hallway/hall/corridor/passage/walkway office/study closet/wardrobe laundry/utility
    garage gym/exercise/workout/fitness lobby/foyer/entryway patio/porch/deck/terrace/veranda balcony
    pantry library theater/theatre/cinema/movie spa/massage/sauna church/altar/pew/chapel
    museum/gallery conference/meeting store/shop restaurant hotel attic/loft basement/cellar
    room house/home building outside/outdoor/outdoors/yard/backyard/garden/courtyard/lawn/grass
    stairs/stair/staircase/stairway/stairwell/steps/flight railing/rail/banister/bannister/handrail
    landing elevator door doorway/entrance/entry/opening/threshold archway/arch/arched gate/fence
    window/skylight wall floor/flooring ceiling/roof pillar/column/post/pole beam corner
    couch/sofa/loveseat/sectional chair/armchair/seat/recliner stool/barstool bench ottoman/footstool
    table desk bed/mattress crib/bunk nightstand/bedside dresser/drawer/chest/armoire
    cabinet/cupboard/hutch/credenza shelf/shelves/shelving/rack bookshelf/bookcase/bookshelves/book
    counter/countertop island bar sink/basin/vanity/faucet toilet/urinal shower tub/bathtub/jacuzzi
    mirror towel stove/oven/range/stovetop refrigerator/fridge/freezer microwave/dishwasher/appliance
    washer/dryer/washing machine/equipment/treadmill fireplace/fire/mantle/mantel/hearth
    television/tv/screen/projector computer/monitor/laptop piano/guitar/harp/organ pool/swimming
    billiard/billiards/foosball/pong/game rug/mat carpet/carpeted/carpeting
    curtain/drape/blind/shutter pillow/cushion blanket/comforter/bedspread/sheet lamp
    light/lighting/fixture chandelier fan plant/potted/planter flower tree/palm/bush vase/pot/urn
    painting/picture/photo/photograph/portrait/poster/frame/framed art/artwork/mural/tapestry
    statue/sculpture/bust clock sign/map/board candle basket/bin/trash/garbage box/case/display
    bottle/wine bowl/plate/dish clothes/clothing/coat/shoe toy/doll/teddy/stuffed rope/barrier
    fountain/water/pond/ocean/lake sky/cloud/mountain/hill car/bike/bicycle umbrella/canopy grill
    heater/radiator/vent switch/thermostat/outlet extinguisher ladder furniture
    person/man/woman/people animal/dog/cat/horse/bird/elephant/deer/zebra path/sidewalk/driveway/street
    white black red blue green yellow brown/tan/beige gray/grey orange pink purple gold/golden silver/steel
    wood/wooden/hardwood glass tile/tiled marble/granite stone/rock/concrete brick metal/iron leather
    wicker striped/checkered/pattern/patterned round/circular/circle/oval spiral/curved sliding/french
    double/twin large/big/huge small/little/tiny long/narrow tall/high dark open closed empty
    coffee top bottom
""")

# How directions are given. These say nothing about a view, so captions leave them out.
DIRECTIONS = _entries("""
    . , the a/an and then/afterwards of to into in/inside on/onto at with from by for is/are be it/its
    that/which this/these there/here you/your/yourself will/should can have/has as so or but not/no
    left right straight/forward/ahead/forwards back/backwards/behind around/180 up/upstairs
    down/downstairs out through/thru past/passed/pass/passing across/cross along towards/toward
    between/middle/center beside/near/next/close/nearest/closest front before after once/when until/till
    over under/beneath above away opposite side end far/farthest/furthest edge way direction area/space
    walk/walking go/going/proceed/continue/travel/head/move/keep/moving turn/turning/make/hang take
    veer/bear/slight/slightly/diagonally sharp/hard exit/leave/exiting/leaving enter/entering
    stop/stopping wait/stand/standing/stay/remain climb/ascend descend follow face/facing/look/looking
    reach/get/come/arrive see/view/find step lead/leading/leads first/1st second/2nd third/3rd fourth/4th
    last/final one/1 two/2 three/3 four/4 five/5 few/couple/several/some all both other/another
    again just/immediately/immediate/directly halfway/half/midway set/pair/row feet/foot/meter/metre
    degree/90 hand main level now destination/point
""")
