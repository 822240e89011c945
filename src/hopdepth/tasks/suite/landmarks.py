"""Landmarks, each with its city, its country and the language that most people speak there.

None has English, which a model that reads English would prefer everywhere.
"""

_TABLE = """
Eiffel Tower, Paris, France, French
Louvre Museum, Paris, France, French
Promenade des Anglais, Nice, France, French
Brandenburg Gate, Berlin, Germany, German
Marienplatz Square, Munich, Germany, German
Hofburg Palace, Vienna, Austria, German
Trevi Fountain, Rome, Italy, Italian
Rialto Bridge, Venice, Italy, Italian
Uffizi Gallery, Florence, Italy, Italian
Prado Museum, Madrid, Spain, Spanish
Giralda Tower, Seville, Spain, Spanish
Casa Rosada, Buenos Aires, Argentina, Spanish
Belem Tower, Lisbon, Portugal, Portuguese
Copacabana Beach, Rio, Brazil, Portuguese
Red Square, Moscow, Russia, Russian
Hermitage Museum, Petersburg, Russia, Russian
Forbidden City, Beijing, China, Chinese
Oriental Pearl Tower, Shanghai, China, Chinese
Shibuya Crossing, Tokyo, Japan, Japanese
Golden Pavilion, Kyoto, Japan, Japanese
Gyeongbok Palace, Seoul, Korea, Korean
Hagia Sophia, Istanbul, Turkey, Turkish
Acropolis Museum, Athens, Greece, Greek
Van Gogh Museum, Amsterdam, Netherlands, Dutch
Vasa Museum, Stockholm, Sweden, Swedish
Tivoli Gardens, Copenhagen, Denmark, Danish
Wawel Castle, Krakow, Poland, Polish
Charles Bridge, Prague, Czechia, Czech
Buda Castle, Budapest, Hungary, Hungarian
Tahrir Square, Cairo, Egypt, Arabic
Wat Arun, Bangkok, Thailand, Thai
"""
LANDMARKS = [line.split(", ") for line in _TABLE.strip().splitlines()]
