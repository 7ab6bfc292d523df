"""Patterns for English negations and refutations.

They apply to normalised text, in which one space follows each word and each symbol.
"""

import re

_NEGATOR = r"(?:not|no|never|none|neither|nor|nobody|nothing|zero|unlikely)"
_REPORT = r"""(?:claims?|rumou?rs?|story|stories|reports?|posts?|memes?|quotes?|articles?|headlines?|theory
    |idea|myths?|photos?|pictures?|images?|videos?|messages?)"""
_FILLERS = r"""(?:(?:a|an|just|all|simply|actually|really|even|remotely|exactly|total|totally|complete|pure
    |completely|utter|absolute|absolutely|entirely|flat|out|plain|dead|another|big|old|been|any|such|quite
    |credible|scientific|real|single|shred|of|100|%|-)~){0,4}"""
_CLAUSE_END = r"(?=~(?:[^\w\s]|http|$))"


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a verbose pattern that matches only whole words. `~` stands for a space."""
    return re.compile(rf"(?<![^ ])(?:{pattern})(?=~)".replace("~", "[ ]"), re.VERBOSE)


# Cues that are about the truth of a statement.
REFUTATION_PATTERN = _compile_pattern(
    rf"""
    # The statement is called false.
      debunk\w* | disprov\w+ | refut\w+ | discredited | untrue | baseless | unfounded | groundless | bogus
    | unsubstantiated | unproven | [dm]isinfo\w* | myths? | misconceptions? | fabricat\w+ | apocryphal
    | false(?!~(?:flag|alarm|positive|teeth)) | falsely | falsehoods? | incorrect\w* | inaccurate | misleading
    | erroneous\w* | wrongly | retracted | urban~legends? | old~wives | tall~tale | a~stretch | off~base
    | (?:not|never)~{_FILLERS}(?:true|real|accurate|correct|factual|genuine|authentic|legit|the~case|a~thing)
    | (?<!would~)(?:not|never)~{_FILLERS}
      (?:happen(?:ed|ing)?|occur(?:red)?|exist(?:ed)?|(?:hold|add)~up|(?:took|take)~place)
    | (?:not|never)~{_FILLERS}(?:said|say|wrote|write|tweeted|did|do)~(?:that|this|it){_CLAUSE_END}
    | (?:wrong|mistake|mistaken)~to~(?:say|claim|think|believe|suggest) | not~stand~up{_CLAUSE_END}
    | hogwash | malarkey | baloney | poppycock | codswallop | folklore | folk~(?:etymology|tale) | canard
    | pinocchios? | (?:scare|fear)~?monger\w* | pseudoscien\w+ | exaggerated | overblown | spurious | fallacy
    | alive~and~(?:well|kicking) | still~alive
    # It lacks evidence.
    | (?:no|zero|not|without|lacks?|little)~{_FILLERS}
      (?:evidence|proof|truth|basis|records?|such|merit|foundation|substance|indication|data|study|studies)
    | (?:not|never|unable~to)~(?:find|found|verify|confirm)~any
    | unsupported | unverifiable | contradict(?:s|ed)?
    | nothing~(?:\w+~)?
      (?:supports?|shows?|suggests?|proves?|backs?|behind|to~(?:it|this|that)|of~the~(?:sort|kind))
    # Its source is explained.
    | satir\w+ | parody | doctored | miscaptioned | misattributed | misquot\w+ | out~of~context
    | (?:joke|prank|spoof|humou?r|comedy|junk)~(?:news~)?(?:site|website|account|page) | the~onion
    | (?:fan|ai|computer)~(?:-~)?(?:made|generated) | cgi | april~fools? | click~?bait | conspiracy~theory
    | (?:old|unrelated)~(?:footage|{_REPORT}~from)
    # The post is a correction.
    | fact~(?:-~)?check\w* | factcheck\w* | snopes | politifact | pants~on~fire | correction(?=~:)
    | the~(?:\w+~)?(?:claim|notion|belief|suggestion|assertion|idea)~that | i~(?:\w+~)?doubt
    | contrary~to | record~straight | reality~check | in~reality
    | despite~(?:\w+~){{0,3}}(?:{_REPORT}|heard|read|seen)
    | (?:den(?:y|ies|ied)|dismiss\w*|reject\w*|shoots?~down|shot~down|ignore)~(?:\w+~){{0,2}}{_REPORT}
    | (?:den(?:y|ies|ied|ying)|disput(?:e|es|ed)|rul(?:e|es|ed)~out)
      ~(?:that|it|this|he|she|they|any|ever|\w{{3,}}ing)
    # Its believers are addressed.
    | (?:stop|quit)~(?:sharing|spreading|posting|reposting|saying|claiming|repeating|believing|telling)
    | (?:do~not|never)~(?:believe|fall~for|buy~(?:it|into)|spread)
    | (?:fell|falling|fall)~for~(?:it|this|that|the) | (?:be|been|got|was|were)~(?:duped|fooled)
    | (?:people|who)~(?:(?:still|actually|really)~){{1,2}}(?:thinks?|believes?)
    | imagine~(?:believing|thinking) | whoever~(?:told|said|says) | gullible
    """
)
# Cues that a claim itself often contains, as in "the moon landing was faked".
ACCUSATION_PATTERN = _compile_pattern(
    rf"""
      hoax\w* | fak(?:e|ed|es)(?!~news~(?:media|cnn|msm|will|is|does|did|wo)) | photoshop\w* | deepfake\w*
    | made~(?:-~)?up(?!~of) | made~(?:it|this|that)~up | invented~(?:\w+~)?{_REPORT} | staged | phone?y
    | forge(?:d|ry) | fictio\w+ | fictitious | manipulated | digitally~(?:altered|edited)
    | (?:is|are|was|were|s|thats|its)~{_FILLERS}
      (?:lie|lies|nonsense|rubbish|garbage|bunk|bs|bullshit|invented|invention|joke|prank|scam|cap|smear
        |legend|gag|(?:only~a|just~a)~rumou?r)
    | (?:it|that|they)~(?:is|'~s|are|'~re)~{_FILLERS}(?:wrong|impossible){_CLAUSE_END}
    | {_REPORT}~(?:\w+~){{0,14}}(?:is|are|was|were)~{_FILLERS}
      (?:wrong|mistaken|edited|altered|absurd|ridiculous|ludicrous|laughable|preposterous)
    # Short answers, such as "He did not." and "Wrong."
    | nope | nah | yeah~(?:,~)?right | ❌ | busted(?=~[:.!]) | not~(?:so|quite|really|at~all){_CLAUSE_END}
    | (?<!if~)(?:it|he|she|they|that|there)~(?:'~)?\w{{1,5}}~not{_CLAUSE_END}
    | (?<=[.?!:,"-]~)(?:wrong|nonsense|rubbish|lies|no)(?=~(?:[.!]|$))
    | ^(?:wrong|nonsense|no(?=~,~(?!really|seriously)))
    """
)
# "This is not a hoax" and "no joke" affirm the claim.
NEGATED_CUE_PATTERN = _compile_pattern(
    rf"{_NEGATOR}~{_FILLERS}(?:hoax|fake|faked|myth|satire|parody|joke|false|photoshop\w*|made~up|lie|prank)"
)
# A negator and the rest of its clause.
NEGATION_PATTERN = _compile_pattern(
    rf"""{_NEGATOR}
    (?:~(?:actually|really|even|ever|going|gonna|longer|planning|plans?|currently|yet|be|to)(?=~))*+
    (?P<scope>(?:~(?!(?:but|and|because|so|if|when|until|unless|while|{_NEGATOR})~)(?:\w+|['-])){{0,8}})"""
)
# Negations that deny nothing: commands, rhetoric, and complaints that a story is ignored.
NON_DENYING_PATTERN = _compile_pattern(
    rf"""
      (?:^|(?<=[^\w\s]~)|(?<=please~))do~not | (?:should|must|why|if|whether~or)~(?:\w+~){{0,2}}not
    | {_NEGATOR}~(?:(?:one|is|be|even|going|to)~){{0,3}}
      (?:only|just|believe|wait|wonder|doubt|forget|miss|kidding|joking|matter|surprise\w*|know|knew
        |realize|tell\w*|talk\w*|cover\w*|want|wants|care\w*|more)
    """
)
# Words with which a text can state a negative without a negator.
IMPLICIT_NEGATION_PATTERN = _compile_pattern(
    r"""
      without | refus\w+ | fail\w* | ban(?:s|ned|ning)? | barred | prohibit\w* | forbid\w* | illegal | stop\w*
    | den(?:y|ies|ied) | declin\w+ | lack\w* | unable | prevent\w* | no~longer | skip\w*
    | un(?!it|veil|cover|earth|leash|der)\w{3,}ed
    """
)
CONTRACTION_PATTERN = _compile_pattern(
    r"(do|does|did|is|are|was|were|has|have|had|could|should|would|wo|ca|ai)n(?:~'~)?t | (can)not"
)
