namespace NrealObserver.Core
{
    /// <summary>Sharing's frames, then the extension's.</summary>
    internal enum MessageId
    {
        Login = 1,
        ListObjects = 111,
        ObjectList = 112,
        CreateObject = 1042,
        ObjectCreated = 1043,
        DestroyObject = 1044,
        ObjectDestroyed = 1045,
        Data = 1100,
        DataRelayed = 1101,

        Hello = 20000,
        Welcome = 20001,
        Ping = 20002,
        Pong = 20003,
        Batch = 20004,
        Ack = 20005,
        Sighting = 20006,
        Want = 20007,
        Chunk = 20008,
        Notes = 20009,
        Call = 20010,
        Goodbye = 20011,
        KeyChallenge = 20012,
        KeyAnswer = 20013,
        KeyProof = 20014,
        ViewOffer = 20015,
        SightingProblem = 20016,
        Record = 20017,
        TakeState = 20018,
    }
}
