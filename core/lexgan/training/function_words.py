"""Frequent words of languages that use the Latin script, from which the gate's synthetic text is built.

Each list is in approximate order of frequency, and has no accents, because normalisation removes them.
"""

_WORDS_BY_LANGUAGE = {
    "ca": """de la que el i a en per un una les els amb no es del al ha com mes pero ho hi aquest molt tot
        ja si ens fer son seva quan sobre avui tambe perque han aixo""",
    "cs": """a se na je v ze to s z do o i ve pro ale jak jsem by si za po tak co od uz jsou byl jako nebo
        ktery neni jen bude take podle pri jeho kdyz jeste dnes proto byt""",
    "da": """og i at det er en til pa af for med der den ikke har de som jeg et om vi kan fra sa men var
        skal han du ved vil blev sig eller efter nu ogsa bliver hvor meget ud op hvis noget""",
    "de": """der die und in das ist ich nicht zu den von mit ein es auf im sie fur sich eine auch dem des
        an dass wir was aber so bei hat wie nach sind noch aus wird nur man am um wenn er du schon oder
        einen mir werden vor haben zum war uber mal mehr jetzt kann einer einem heute zur mich keine hier
        immer durch wurde sein doch alle gibt diese sehr soll gegen wieder bis habe uns ihr dann kein""",
    "es": """de que la el en y a los no un se por es con las del una para lo me al su mi pero como mas si ya
        te muy todo este ha hay esta yo le sus hoy cuando sin sobre tiene son porque ser fue""",
    "fi": """ja on ei etta se oli han mutta kun niin ovat myos jos ole sen tai kuin nyt vain mita voi ollut
        mukaan tama jo viela sita kanssa joka ihan olla sitten kaikki koska jalkeen""",
    "fr": """de la le et les des a l' un en est pour d' du que une pas je il dans qui sur au ce c' ne plus
        on par avec vous se mais ca nous tout sont aux ou j' qu' fait son comme bien cette ont elle etre""",
    "hr": """je i u da se na za su od ne a s sa to koji ali sto ce iz o bi kao sam ili nije samo biti kako
        jos ima sve bio nakon zbog danas moze kada vec""",
    "hu": """a az es hogy nem is egy meg van de csak ez mar el volt ha mint ki be vagy most kell azt lesz
        nagyon szerint mert fel pedig utan minden sem itt lehet""",
    "id": """yang di dan ini itu tidak dengan untuk dari ada aku ke akan ya saya dalam bisa juga pada sudah
        orang kita apa mau tak lagi karena jadi tapi atau kamu oleh mereka saja hari banyak telah""",
    "it": """di e che il la a in un per non l' del una i le si con da della al sono ma ha mi piu come lo nel
        se dei anche alla gli ci ho questo delle tutti solo oggi cosa dopo essere sul tutto perche hanno""",
    "nl": """de het een en van ik in is dat op te niet je voor met die zijn er maar aan ook als om dan bij
        wat naar nog ze uit of we wel door heeft over dit hij worden geen wordt nu zo al kan meer deze heb
        moet weer hebben veel mijn tot""",
    "no": """og i det er pa som en til a av for at med ikke har jeg de den om et fra vi kan sa men var skal
        seg ble han du vil etter ut ogsa eller na blir bare noe mye""",
    "pl": """w i sie nie na z to do ze jest a o jak co ale po od tak za przez dla juz tylko czy sa jego
        mnie tym bedzie moze byl oraz tego jeszcze ktory bardzo jestem byc przy""",
    "pt": """de que o a e do da em nao um para com uma no os na eu por se mais as dos como mas foi ao me ta
        ele das tem ja so meu muito voce isso ser esta sao minha quando pelo hoje vai ou""",
    "ro": """de si in la a cu pe sa nu o ca din un este care se mai pentru ce au fost sunt al dar lui am
        va fi sau dupa foarte acum cum prin daca acest poate""",
    "sv": """och i att det som en pa ar av for med till den har inte jag om de ett sa men var vi kan fran
        du han ska man sig nu efter eller nar vid ocksa bara mycket hur alla blir detta""",
    "sw": """na ya wa kwa ni za katika la kuwa cha kama hii huo sana lakini hiyo leo watu baada yake
        hata kwenye sasa wake vya au tu pia""",
    "tl": """ang sa ng na mga ko ako at ay ka mo hindi lang pa naman yung may si ba din po kung ito para
        siya niya talaga pero kasi wala nga ngayon""",
    "tr": """bir ve bu da de icin ne cok ile ben o mi ama gibi var daha en her kadar sen yok olan sonra
        degil ki diye ya olarak bile beni sey bugun oldu iyi nasil""",
    "vi": """va cua la co khong duoc trong cho nguoi mot cac nhung voi nay da de toi khi o se den tu ve
        nhu thi cung lai ra bi nhieu dang""",
}

FUNCTION_WORDS = {language: tuple(words.split()) for language, words in _WORDS_BY_LANGUAGE.items()}
