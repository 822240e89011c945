"""Common US first names, a hundred for each gender."""

_MALE = """
    James John Robert Michael William David Richard Charles Joseph Thomas Christopher Daniel Paul Mark
    Donald George Kenneth Steven Edward Brian Ronald Anthony Kevin Jason Matthew Gary Timothy Jose Larry
    Jeffrey Frank Scott Eric Stephen Andrew Raymond Gregory Joshua Jerry Dennis Walter Patrick Peter Harold
    Douglas Henry Carl Arthur Ryan Roger Joe Juan Jack Albert Jonathan Justin Gerald Keith Samuel Ralph
    Lawrence Nicholas Roy Benjamin Bruce Brandon Adam Harry Fred Wayne Billy Steve Louis Jeremy Aaron Randy
    Howard Eugene Carlos Russell Bobby Victor Martin Ernest Phillip Todd Craig Alan Clarence Sean Philip
    Johnny Earl Jimmy Antonio Danny Bryan Tony Luis Stanley
"""
_FEMALE = """
    Mary Patricia Linda Barbara Elizabeth Jennifer Maria Susan Margaret Dorothy Lisa Nancy Karen Betty Helen
    Sandra Donna Carol Ruth Sharon Michelle Laura Sarah Kimberly Deborah Jessica Shirley Cynthia Angela
    Melissa Brenda Amy Anna Rebecca Virginia Kathleen Pamela Martha Debra Amanda Stephanie Carolyn Christine
    Marie Janet Catherine Frances Ann Joyce Diane Alice Julie Heather Teresa Doris Gloria Evelyn Cheryl
    Mildred Katherine Joan Ashley Judith Rose Janice Nicole Judy Christina Kathy Theresa Beverly Denise
    Tammy Irene Jane Lori Rachel Marilyn Andrea Kathryn Louise Sara Anne Jacqueline Wanda Bonnie Julia Ruby
    Lois Tina Phyllis Norma Paula Diana Annie Lillian Emily Peggy Crystal Gladys
"""
NAMES = (_MALE.split(), _FEMALE.split())
